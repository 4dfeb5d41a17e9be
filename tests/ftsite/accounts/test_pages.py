import pytest

from ftsite.accounts.services import make_admin_sign_in_path
from ftsite.embedded.web import run_server


@pytest.mark.django_db(transaction=True)
def test_account_pages_on_phone(page, admin, viewer):
    page.set_viewport_size({"width": 360, "height": 700})
    with run_server("127.0.0.1", 0) as url:
        page.goto(url + make_admin_sign_in_path())
        page.goto(f"{url}/accounts/tokens/")
        page.get_by_label("What it is for").fill("ci")
        page.get_by_role("button", name="Make a token").click()
        page.locator("#secret").wait_for()
        page.reload()
        assert admin.tokens.count() == 1

        page.goto(f"{url}/accounts/people/")
        for button in page.locator("table button").all():
            box = button.bounding_box()
            assert box["x"] + box["width"] <= 360
        remove_button = page.get_by_role("button", name="Remove access")
        page.once("dialog", lambda dialog: dialog.dismiss())
        remove_button.click()
        viewer.refresh_from_db()
        assert viewer.is_active
        page.once("dialog", lambda dialog: dialog.accept())
        remove_button.click()
        page.get_by_text("no longer has access").wait_for()

        page.context.clear_cookies(name="sessionid")
        page.get_by_role("button", name="Invite again").click()
        page.get_by_text("Your session had ended").wait_for()
        admin.set_password("a long way to the sea")
        admin.save()
        page.get_by_label("Username").fill(admin.username)
        page.get_by_label("Password").fill("a long way to the sea")
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url(f"{url}/accounts/people/")
