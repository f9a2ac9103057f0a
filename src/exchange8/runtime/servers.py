"""Which PostgreSQL each schema is on: the one that the environment names, or the private one."""

import asyncio
import logging
from collections.abc import Container, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import asyncpg

from exchange8.domain.errors import InputError, SetupError
from exchange8.runtime.database import AWAY, RELAY_ROLE, connect, reason
from exchange8.runtime.migrate import Migrations, migrate, pending
from exchange8.runtime.primary import primary_of
from exchange8.runtime.private_server import PrivateServer
from exchange8.runtime.tables import service_role
from exchange8.runtime.urls import DatabaseUrl, Login

log = logging.getLogger(__name__)

URL_VARIABLE = "EXCHANGE8_DATABASE_URL"
ADMIN_VARIABLE = "EXCHANGE8_ADMIN_DATABASE_URL"
PRIVATE_LOGIN = Login("exchange8", "exchange8_node")


class Servers:
    def __init__(
        self,
        data: Path,
        schemas: Sequence[Migrations],
        environ: Mapping[str, str],
        unused: Container[str] = (),
    ) -> None:
        _refuse_strays(schemas, environ)
        self._known, self._environ = schemas, environ
        self._schemas: list[Migrations] = []
        self.private = PrivateServer(data)
        self.external: dict[str, DatabaseUrl] = {}
        self._starting = asyncio.Lock()
        self._ready = 0  # how many of the schemas
        self._want(unused)

    def _want(self, unused: Container[str]) -> None:
        for each in self._known:
            if each.schema in unused or each in self._schemas:
                continue
            self._schemas.append(each)
            if url := self._named(each.schema):
                self.external[each.schema] = url
        self._on_private = [each for each in self._schemas if each.schema not in self.external]

    def _named(self, schema: str) -> DatabaseUrl | None:
        own = _variable_for(schema)
        variable = own if self._environ.get(own) else URL_VARIABLE
        return DatabaseUrl(url, variable) if (url := self._environ.get(variable)) else None

    def has_place_for(self, schema: str) -> bool:
        """One that is unused has none if it would be on the private server, and that is too."""
        return bool(self._on_private or self._named(schema))

    def url(self, schema: str) -> str:
        if external := self.external.get(schema) or self._named(schema):
            return external.text
        return self.private.url(PRIVATE_LOGIN.user, PRIVATE_LOGIN.database)

    async def start(self) -> None:
        """Migrate the private server. An external one is only checked: we hold no right to."""
        try:
            await self._make_ready(self._schemas)
        except SetupError:
            await self._make_ready([each for each in self._schemas if not each.derived])
            for derived in (each for each in self._schemas if each.derived):
                try:
                    await self._make_ready([derived])
                except SetupError as error:
                    log.error("going on without the schema %s: %s", derived.schema, error)
        self._ready = len(self._schemas)

    async def _make_ready(self, schemas: Sequence[Migrations]) -> None:
        if private := [each for each in schemas if each in self._on_private]:
            await self.revive()
            await migrate(self.private.url(), PRIVATE_LOGIN, private)
        for each in schemas:
            if each.schema in self.external:
                await self._check(each)

    async def provide(self, unused: Container[str]) -> None:
        """Make ready every other schema, for an environment that may use more than the rest."""
        async with self._starting:
            self._want(unused)
            # A schema that failed for one environment must not stop those that do without it.
            if any(each.schema not in unused for each in self._schemas[self._ready :]):
                await self.start()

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
            external = self.external.get(schema)
            cure = (
                f"Check {external.source}; on a new server, run `exchange8 migrate` first"
                if external
                else "If a node is starting or stopping, try again"
            )
            raise SetupError(
                f"cannot connect to the database for schema {schema}: {reason(error)}. {cure}"
            ) from None

    async def migrate_external(self, admin_url: str) -> list[str]:
        """Migrate the schemas whose URLs name the same server as `admin_url`."""
        server = DatabaseUrl(admin_url, "the administrator's URL").server
        by_login: dict[Login, list[Migrations]] = {}
        for each in self._schemas:
            if (url := self.external.get(each.schema)) and url.server == server:
                by_login.setdefault(url.login, []).append(each)
        if not by_login:
            raise InputError(
                f"set {URL_VARIABLE} to the login and database that the node is to use, on the "
                "same host and port as the administrator's URL"
            )
        applied = []
        for login, schemas in by_login.items():
            applied += await migrate(admin_url, login, schemas)
        return applied

    async def _check(self, migrations: Migrations) -> None:
        connection = await self.connect(migrations.schema)
        try:
            if steps := await pending(connection, migrations):
                raise _not_migrated(f"schema {migrations.schema} lacks {steps[0][0]}")
            primary_of(self.url(migrations.schema)).steps[migrations.schema] = migrations.digests()
            if migrations.writer:  # or the node would fail later, on first reading its outbox
                await connection.execute(f"SET ROLE {RELAY_ROLE}")
        except asyncpg.SyntaxOrAccessError as error:
            raise _not_migrated(str(error)) from None
        finally:
            await connection.close()


def _variable_for(schema: str) -> str:
    return f"EXCHANGE8_{schema.upper()}_DATABASE_URL"


def _refuse_strays(schemas: Sequence[Migrations], environ: Mapping[str, str]) -> None:
    """With a misspelt name, the node would trade from another database than the one meant."""
    known = [_variable_for(each.schema) for each in schemas]
    for name, url in environ.items():
        if url and fnmatchcase(name, _variable_for("*")) and name not in (*known, ADMIN_VARIABLE):
            raise InputError(f"{name} names no schema; use {', '.join(known)} or {URL_VARIABLE}")


def _not_migrated(why: str) -> SetupError:
    return SetupError(f"the database is not ready ({why}); run `exchange8 migrate`")
