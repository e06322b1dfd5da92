"""Requests made from the OpenAPI description, valid and not, against a server of the test's own."""

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from running import health, ok, sorted_inbox, upload
from schemathesis import GenerationMode

pytestmark = pytest.mark.slow


def test_no_request_is_a_server_error(client, model):
    upload(client, "x")
    sorted_inbox(client, 1)
    schema, statuses = schemathesis.openapi.from_dict(ok(client.get("api/openapi.json"))), set()
    operations = [each.ok() for each in schema.get_all_operations()]
    for operation in operations:
        cases = operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)

        @settings(max_examples=25, suppress_health_check=list(HealthCheck))
        @given(cases)
        def ask(case):
            response = case.call(base_url=str(client.base_url).rstrip("/"), timeout=300, allow_redirects=False)
            statuses.add(response.status_code)
            assert response.status_code < 500 and str(model.parent).encode() not in response.content
            if response.status_code == 202:  # or the rest would only meet a busy server
                ok(client.delete(f"api/jobs/{response.json()['id']}"))

        ask()
    assert len(operations) > 20 and statuses >= {200, 202, 404, 409, 422} and health(client)["problem"] is None
