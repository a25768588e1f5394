import pytest
from django.contrib.auth.models import Permission, User
from django.test import Client


@pytest.fixture
def operator(database):
    """Logs in a member of staff who has only the permissions named, such as "workers.view_job"."""

    def log_in(*permissions, **flags):
        user = User.objects.create(username=f"op{User.objects.count()}", is_staff=True, **flags)
        for name in permissions:
            app, codename = name.split(".")
            found = Permission.objects.get(content_type__app_label=app, codename=codename)
            user.user_permissions.add(found)
        client = Client()
        client.force_login(user)
        return client

    return log_in


@pytest.fixture
def console(operator):
    return operator(is_superuser=True)
