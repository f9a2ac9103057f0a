"""Which PostgreSQL each schema is on: the one that the environment names, or the private one."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import asyncpg

from exchange8.domain.errors import InputError, SetupError
from exchange8.runtime.database import AWAY, connect
from exchange8.runtime.migrate import Login, Migrations, migrate, pending
from exchange8.runtime.private_server import PrivateServer
from exchange8.runtime.tables import service_role

URL_VARIABLE = "EXCHANGE8_DATABASE_URL"
PRIVATE_LOGIN = Login("exchange8", "exchange8_node")


class Servers:
    def __init__(
        self, data: Path, schemas: Sequence[Migrations], environ: Mapping[str, str]
    ) -> None:
        self._schemas = schemas
        self.private = PrivateServer(data)
        self.external = {
            each.schema: url
            for each in schemas
            if (
                url := environ.get(f"EXCHANGE8_{each.schema.upper()}_DATABASE_URL")
                or environ.get(URL_VARIABLE)
            )
        }
        self._on_private = [each for each in schemas if each.schema not in self.external]

    def url(self, schema: str) -> str:
        return self.external.get(schema) or self.private.url(
            PRIVATE_LOGIN.user, PRIVATE_LOGIN.database
        )

    async def start(self) -> None:
        """Migrate the private server. An external one is only checked: we hold no right to."""
        if self._on_private:
            await self.revive()
            await migrate(self.private.url(), PRIVATE_LOGIN, self._on_private)
        for each in self._schemas:
            if each.schema in self.external:
                await self._check(each)

    async def revive(self) -> None:
        if self._on_private:
            await asyncio.to_thread(self.private.start)

    async def stop(self) -> None:
        if self._on_private:
            await asyncio.to_thread(self.private.stop)

    async def connect(self, schema: str) -> asyncpg.Connection:
        try:
            return await connect(self.url(schema), service_role(schema))
        except (
            asyncpg.SyntaxOrAccessError,
            asyncpg.DataError,
            asyncpg.InvalidCatalogNameError,
        ) as error:
            raise _not_migrated(str(error)) from None
        except (*AWAY, ValueError) as error:
            raise SetupError(
                f"cannot connect to the database for schema {schema}: {str(error) or 'timed out'}. "
                f"Check {URL_VARIABLE}; on a new server, run `exchange8 migrate` first"
            ) from None

    async def migrate_external(self, admin_url: str) -> list[str]:
        """Migrate the schemas whose URLs name the same server as `admin_url`."""
        applied, here = [], _server(admin_url)
        urls = [url for url in dict.fromkeys(self.external.values()) if _server(url) == here]
        if not urls:
            raise InputError(
                f"set {URL_VARIABLE} to the login and database that the node is to use, on the "
                "same host and port as the administrator's URL"
            )
        for url in urls:
            schemas = [each for each in self._schemas if self.external.get(each.schema) == url]
            try:
                applied += await migrate(admin_url, _login(url), schemas)
            except (*AWAY, ValueError) as error:
                raise SetupError(f"cannot migrate: {str(error) or 'timed out'}") from None
        return applied

    async def _check(self, migrations: Migrations) -> None:
        connection = await self.connect(migrations.schema)
        try:
            if steps := await pending(connection, migrations):
                raise _not_migrated(f"schema {migrations.schema} lacks {steps[0][0]}")
        except asyncpg.SyntaxOrAccessError as error:
            raise _not_migrated(str(error)) from None
        finally:
            await connection.close()


def _parts(url: str) -> dict[str, str]:
    try:
        split = urlsplit(url)
        named = {
            "host": split.hostname,
            "port": split.port,
            "user": split.username,
            "password": split.password,
        }
    except ValueError:
        raise InputError(
            "a database URL looks like postgresql://USER:PASSWORD@HOST:PORT/NAME"
        ) from None
    parts = {name: values[-1] for name, values in parse_qs(split.query).items()}
    parts |= {name: unquote(str(value)) for name, value in named.items() if value}
    return parts | {"database": unquote(split.path.lstrip("/")) or parts.get("dbname", "")}


def _server(url: str) -> tuple[str, str]:
    parts = _parts(url)
    return parts.get("host", ""), parts.get("port", "5432")


def _login(url: str) -> Login:
    parts = _parts(url)
    if not (parts.get("user") and parts["database"]):
        raise InputError(f"{URL_VARIABLE} must name a user and a database")
    return Login(parts["database"], parts["user"], parts.get("password"))


def _not_migrated(why: str) -> SetupError:
    return SetupError(f"the database is not ready ({why}); run `exchange8 migrate`")
