"""Reading and using an explorer's page in a browser."""

import re


def exactly(title):
    return re.compile(f"^{re.escape(title)}$", re.IGNORECASE)


def box(page, title):
    return page.locator("#sheet .node").filter(has=page.get_by_text(exactly(title))).first


def titles(page, selector=".node"):
    return page.locator(f"#sheet {selector} > text:first-of-type").all_text_contents()


def crumbs(page):
    return page.locator("#crumbs button").all_text_contents()


def fill_of(page, title):
    return box(page, title).locator("rect").first.get_attribute("fill")


def search(page, query):
    page.keyboard.press("/")
    page.keyboard.type(query)
    page.keyboard.press("Enter")
