"""A whole installation as real processes, for tests, the chaos suite and benchmarks."""

import base64
import hashlib
import itertools
import secrets
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx2
import psycopg

from tests.support.commands import TURNLANE, clean_environment, run_turnlane
from tests.support.freezing import FreezableChild
from tests.support.servers import PostgresServer, RedisServer, free_port


def answers_ready(url):
    try:
        return httpx2.get(f"{url}/readyz", trust_env=False, verify=False).status_code == 200
    except httpx2.TransportError:
        return False


class Stack:
    """A context manager.

    `config` is the text of turnlane.toml, and `files` maps the names of files beside it to their text.
    Given `postgres` or `redis`, it takes a fresh database there. Otherwise it starts a server of its own,
    which can be broken: `stack.postgres.kill()`, `.start()`, `.restart()`, `.freeze()`, `.thaw()`,
    `stack.redis.flush()`.

    `web`, `webs` and `workers` are `Child` objects: `pid`, `alive`, `kill()`, `terminate()`, `stop()`,
    `wait()`, `freeze()`, `thaw()`, `log()`. Nothing is restarted unless you start it.

    `program` is the `turnlane` command that it runs. Set it later, and new processes are another release's.
    """

    def __init__(
        self,
        config="",
        files=None,
        *,
        env=None,
        workers=1,
        concurrency=16,
        postgres=None,
        redis=None,
        program=TURNLANE,
    ):
        self.program = program
        self._files = {"turnlane.toml": config, **(files or {})}
        self._extra_env = env or {}
        self._worker_count = workers
        self.concurrency = concurrency
        self.postgres = postgres
        self.redis = redis
        self.key = f"tl_{secrets.token_hex(24)}"
        self._sql_url = None
        self.web = None
        self.webs = []
        self.workers = []
        self._numbers = itertools.count(1)

    def __enter__(self):
        with ExitStack() as cleanup:
            self.folder = Path(tempfile.mkdtemp(prefix="turnlane-stack-"))
            cleanup.callback(shutil.rmtree, self.folder)
            for name, text in self._files.items():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_text(text, encoding="utf-8")
            # A template pays only on a shared server, and holds only this release's tables.
            copied = (
                self.postgres and self.program == TURNLANE and "TURNLANE_DATABASE_URL" not in self._extra_env
            )
            self.postgres = self.postgres or cleanup.enter_context(PostgresServer())
            self.redis = self.redis or cleanup.enter_context(RedisServer(databases=16))
            self.database_url = (
                self.postgres.new_migrated_database() if copied else self.postgres.new_database()
            )
            self.redis_url = self.redis.new_database()
            self.port = free_port()
            self.url = f"http://127.0.0.1:{self.port}"
            settings = {
                "TURNLANE_DATABASE_URL": self.postgres.for_turnlane(self.database_url),
                "TURNLANE_REDIS_URL": self.redis_url,
                "TURNLANE_CONFIG": self.folder / "turnlane.toml",
                "TURNLANE_DATA_DIR": self.folder / "data",
                "TURNLANE_OPERATOR_KEY": self.key,
                "TURNLANE_API_KEY": self.key,
                "TURNLANE_URL": self.url,
            }
            if given := self._extra_env.get("TURNLANE_DATABASE_URL"):
                self._sql_url = psycopg.conninfo.make_conninfo(given, target_session_attrs="read-write")
            self.env = clean_environment() | _as_text(settings | self._extra_env)
            self.http = cleanup.enter_context(self.client())
            cleanup.callback(self._kill_roles)

            if not copied:
                self.cli("migrate", check=True)
            self.start_web(wait=False)
            for _ in range(self._worker_count):
                self.start_worker(wait=False)
            self.web.wait_until(lambda: answers_ready(self.url))
            for worker in self.workers:
                self._wait_for_heartbeat(worker)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def client(self, key=None, url=None, **headers):
        """A new HTTP client, with the operator key unless given another. Close it after use."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["Authorization"] = f"Bearer {key or self.key}"
        return httpx2.Client(base_url=url or self.url, headers=headers, timeout=90, trust_env=False)

    def cli(self, *args, env=None, check=False, **options):
        """Run `turnlane ARGS` in the stack's folder. Takes the options of `run_turnlane`."""
        options.setdefault("program", self.program)
        return run_turnlane(*args, env=self.env | _as_text(env), cwd=self.folder, check=check, **options)

    def new_key(self, tenant, role="full"):
        """What `turnlane keys create` does, without the second that it takes to start a process."""
        key, key_id = f"tl_{secrets.token_hex(32)}", f"key_{secrets.token_hex(16)}"
        self.sql(
            "INSERT INTO tenants (name, webhook_secret) VALUES (%s, %s) ON CONFLICT DO NOTHING",
            [tenant, f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"],
        )
        self.sql(
            "INSERT INTO api_keys (id, tenant, hash, last_four) VALUES (%s, %s, %s, %s)",
            [key_id, tenant, hashlib.sha256(key.encode()).hexdigest(), key[-4:]],
        )
        if role != "full":
            self.sql("UPDATE api_keys SET role = %s WHERE id = %s", [role, key_id])
        return key

    def start_web(self, *args, env=None, port=None, wait=True):
        """On the stack's own port if its web process is gone, else on a new one. The result has `url`."""
        port = port or (free_port() if self.web and self.web.alive else self.port)
        web = self._start("web", ["--host", "127.0.0.1", "--port", port, *args], env)
        web.url = f"http://127.0.0.1:{port}"
        self.webs.append(web)
        if port == self.port:
            self.web = web
        if wait:
            web.wait_until(lambda: answers_ready(web.url))
        return web

    def start_worker(self, *args, concurrency=None, env=None, wait=True, prefix=()):
        worker = self._start("worker", ["--concurrency", concurrency or self.concurrency, *args], env, prefix)
        self.workers.append(worker)
        if wait:
            self._wait_for_heartbeat(worker)
        return worker

    def sql(self, statement, parameters=None):
        """Run one statement on the stack's database, and return its rows."""
        with psycopg.connect(
            self._sql_url or self.database_url, autocommit=True, options="-c search_path=turnlane"
        ) as db:
            cursor = db.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []

    def logs(self):
        """Everything that web and worker processes have written."""
        return "\n".join(f"--- {role.log_path.name}\n{role.log()}" for role in self.webs + self.workers)

    def _start(self, role, args, env, prefix=()):
        log = self.folder / f"{role}-{next(self._numbers)}.log"
        command = [*prefix, *self.program, role, *map(str, args)]
        return FreezableChild(role, command, log, env=self.env | _as_text(env), cwd=self.folder)

    def _wait_for_heartbeat(self, worker):
        worker.wait_until(lambda: self.sql("SELECT id FROM workers WHERE pid = %s", [worker.pid]))

    def _kill_roles(self):
        for role in self.webs + self.workers:
            role.kill()


def _as_text(env):
    return {name: str(value) for name, value in (env or {}).items()}
