"""Takes page.png from the real `neta demo --web`: python -m docs.images.capture_page"""

import io
from contextlib import closing
from pathlib import Path

from PIL import Image, ImageDraw

from fixtures.browser import Visitor, chromium
from fixtures.page import PageServer
from fixtures.rig import World

HEIGHT, MARGIN, RADIUS = 1000, 20, 14


def shot(page, width, scheme):
    page.set_viewport_size({"width": width, "height": HEIGHT})
    page.emulate_media(color_scheme=scheme)
    page.locator("[aria-disabled]").first.wait_for(state="detached")
    page.evaluate("scrollTo(0, 0)")
    return Image.open(io.BytesIO(page.screenshot()))


def side_by_side(shots):
    whole = Image.new("RGB", (sum(each.width + MARGIN for each in shots) + MARGIN, HEIGHT + 2 * MARGIN), "#c9cde0")
    left = MARGIN
    for each in shots:
        ImageDraw.Draw(mask := Image.new("L", each.size)).rounded_rectangle((0, 0, *each.size), RADIUS, fill=255)
        whole.paste(each, (left, MARGIN), mask)
        left += each.width + MARGIN
    return whole


if __name__ == "__main__":
    with closing(World()) as world, chromium() as browser, PageServer(world, command=("demo", "--web")) as demo:
        page = Visitor(browser, demo).page
        page.get_by_role("button", name="Allow").wait_for()
        (review := page.get_by_role("link", name="Review", exact=True)).wait_for()
        phone = shot(page, 390, "dark")
        review.click()
        page.set_viewport_size({"width": 1100, "height": HEIGHT})
        page.get_by_label("Comment on added line 3").first.wait_for()
        page.locator("[data-path='cart.py'] summary").click()
        page.locator("[data-path='discounts.py']").get_by_label("Comment on added line 9").click()
        page.keyboard.type("Refuse an unknown code with a clear error, and test that.")
        side_by_side([shot(page, 1100, "light"), phone]).save(Path(__file__).with_name("page.png"), optimize=True)
