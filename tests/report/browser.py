"""Checks on a page in Chromium."""

MARKUP = "</script><img src=x onerror=alert(1)>"
# Whatever is wider than its box, or sticks out of the page.
OVERFLOWING = """() => [...document.querySelectorAll("section, td, th, dd, .share, .chart text")]
    .filter(e => e.checkVisibility())
    .filter(e => {
        const box = e.getBoundingClientRect();
        const frame = (e.closest(".chart") || document.documentElement).getBoundingClientRect();
        return box.right > frame.right + 1 || box.left < frame.left - 1
            || (!e.closest(".chart") && e.scrollWidth > e.clientWidth + 1);
    }).map(e => e.textContent)"""


def watched(page, place):
    """A list that takes whatever the browser complains of, or fetches from outside `place`."""
    faults = []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda each: each.url.startswith(place) or faults.append(each.url))
    return faults
