"""The sections of rows have no fixed size."""

from harness.gateway import Gateway
from harness.users import broker_users

COUNT = 200


def rows(template: str) -> str:
    return "\n".join(template.replace("@", str(number)) for number in range(1, COUNT + 1))


def test_the_200th_tenant_key_and_secret_work(services, deployment):
    with broker_users(services, "front") as (front,):
        secrets = rows('S@ = { env = "VALUE_@"; variable = "TOKEN"; };')
        tenants = rows('t@ = { secrets = ["S@"]; };')
        keys = rows('k@ = { tenant = "t@"; key = "key-of-tenant-@"; };')
        config = f"""
            access = {{ require_user_id = true; trusted_senders = ["{front.name}"]; }};
            secrets = {{ {secrets} }};
            tenants = {{ {tenants} }};
            gateway = {{ keys = {{ {keys} }}; }};"""
        deployment.start_worker(config, {"VALUE_200": "eleven-long"})
        gateway = Gateway(deployment, env={"SANDQ_AMQP_URL": front.url}, config=config)
        job = {"language": "bash", "code": "echo ${#TOKEN}", "secrets": ["S200"]}

        own = gateway.post("/v1/jobs", job, key="key-of-tenant-200").json
        other = gateway.post("/v1/jobs", job, key="key-of-tenant-199").json

    assert (own["status"], own["stdout"]) == ("ok", "11\n")
    query = "SELECT tenant FROM code_executions WHERE id = %s"
    assert deployment.sql(query, [own["id"]]) == [("t200",)]
    assert other["error"]["code"] == "secret_not_permitted"
