import json
import re

from exchange8.api.app import ENDPOINTS


async def test_the_document_describes_every_endpoint_and_refers_only_to_what_it_holds(desk):
    document = await desk.get("/openapi.json")
    assert document["openapi"] == "3.1.0"
    operations = {
        (method.upper(), path): operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    assert set(operations) == {(endpoint.method, endpoint.path) for endpoint in ENDPOINTS}
    assert len({operation["operationId"] for operation in operations.values()}) == len(ENDPOINTS)
    for endpoint in ENDPOINTS:
        operation = operations[endpoint.method, endpoint.path]
        in_path = [each["name"] for each in operation["parameters"] if each["in"] == "path"]
        assert in_path == re.findall(r"{(\w+)}", endpoint.path)
        assert operation["summary"]
        assert bool(operation["security"]) == bool(endpoint.action)
        assert ("requestBody" in operation) == bool(endpoint.body)

    text, schemas = json.dumps(document), document["components"]["schemas"]
    references = set(re.findall(r'"\$ref": "([^"]+)"', text))
    assert references == {f"#/components/schemas/{name}" for name in schemas}
    assert schemas["RouteBody"]["properties"]["order_id"]["pattern"] == "^[A-Za-z0-9_]{1,14}$"
    assert "\\\\Z" not in text
    assert set(await desk.place()) == set(schemas["RouteView"]["properties"])
