def check(result, name):
    (found,) = (check for check in result.checks if check.name == name)
    return found


def failed(result):
    return {check.name for check in result.failures}
