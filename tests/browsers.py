"""Find the browsers for the tests. As a script, say what to install if one is missing."""

import shutil
import sys

NAMES = "chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"
ADVICE = "No browser on PATH, so the browser tests are skipped: apt-get install chromium"
FIREFOX_ADVICE = "No Firefox on PATH, so its tests are skipped: apt-get install firefox-esr"
# Or each new window would start two hidden pages for its address bar.
FLAGS = ["--disable-gpu", "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup"]


def find_browser(names=NAMES):
    return next(filter(None, map(shutil.which, names)), None)


def find_firefox():
    return find_browser(["firefox-esr", "firefox"])


if __name__ == "__main__":
    for found, advice in ((find_browser(), ADVICE), (find_firefox(), FIREFOX_ADVICE)):
        if not found:
            print(advice, file=sys.stderr)
