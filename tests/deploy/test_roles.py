from sql.write_roles import ROLES, render_roles


def test_the_grants_are_current():
    assert ROLES.read_text() == render_roles(), "Run `make docs`."
