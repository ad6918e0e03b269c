"""Draws dashboard.png from a run of `weald demo`. It needs Chromium and the test and bench extras.

python docs/pictures/dashboard.py
"""

import io
import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

ANY_PORT = "127.0.0.1:0"


def photograph(address: str) -> bytes:
    with sync_playwright() as playwright:
        # Text smoothed in greys needs far fewer colours.
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.goto(address)
        return page.screenshot()


def main() -> None:
    weald = Path(sys.executable).with_name("weald")
    command = [weald, "demo", "--grpc", ANY_PORT, "--http", ANY_PORT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            line = next(line for line in demo.stdout if line.startswith("Dashboard:"))
            picture = Image.open(io.BytesIO(photograph(line.split()[1]))).convert("RGB")
        finally:
            demo.terminate()
    few_colours = picture.quantize(256, Image.Quantize.MAXCOVERAGE, 3, dither=Image.Dither.NONE)
    few_colours.save(Path(__file__).with_suffix(".png"), optimize=True)


if __name__ == "__main__":
    main()
