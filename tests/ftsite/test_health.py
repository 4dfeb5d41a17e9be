def test_healthz_skips_authentication_host_check_and_https_redirect(client, db, settings):
    settings.SECURE_SSL_REDIRECT = True

    assert client.get("/healthz", headers={"host": "10.1.2.3"}).json() == {"status": "ok"}
    assert client.get("/admin/", headers={"host": "10.1.2.3"}).status_code == 400
