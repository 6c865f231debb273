"""Find the browser for the tests. As a script, say what to install if there is none."""

import shutil
import sys

NAMES = "chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"
ADVICE = "No browser on PATH, so the browser tests are skipped: apt-get install chromium"


def find_browser():
    return next(filter(None, map(shutil.which, NAMES)), None)


if __name__ == "__main__" and not find_browser():
    print(ADVICE, file=sys.stderr)
