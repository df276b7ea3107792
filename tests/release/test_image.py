"""The image `appliance`, run with Podman as the manual says to run it with Docker."""

import http.client
import json
import re
import shlex
import socket
import ssl
import subprocess
import tarfile
import urllib.request
from pathlib import Path

from fakes import Names, World
from support import FILES, Case, attempt, require_isolation, run, until

MANUAL = Path(__file__).parents[2] / "docs/deploying.md"
DOMAIN = "bot.example.org"
# The fakes are on loopback, which a container shares only in this way.
ON_LOOPBACK = ["--network=host", "--dns=127.0.0.1"]


def setUpModule() -> None:
    require_isolation()


def documented(number: int) -> list[str]:
    """The arguments of one of the manual's `docker run` commands. A value left to the reader comes from --env-file."""
    command = re.findall(r"^docker run (.*)", MANUAL.read_text().replace("\\\n", ""), re.MULTILINE)[number]
    return shlex.split(re.sub(r"-e \w+=…", "", command))


class Image(Case):
    def setUp(self) -> None:
        self.addCleanup(run, "podman", "volume", "rm", "--all", "--force")
        self.addCleanup(run, "podman", "rm", "--all", "--force", "--time=0")

    def start(self, world: World, *arguments: str) -> None:
        variables = self.folder() / "variables"
        variables.write_text("".join(f"{name}={value}\n" for name, value in world.variables.items()))
        run("podman", "run", "--pull=never", f"--env-file={variables}", *ON_LOOPBACK, *arguments)

    def world(self, host: str = "127.0.0.1", tls: ssl.SSLContext | None = None) -> World:
        world = World(host, tls)
        self.addCleanup(world.close)
        return world

    def cli(self, *arguments: str) -> str:
        return run("podman", "exec", "appliance", "appliance", *arguments)

    def stop(self) -> None:
        run("podman", "stop", "appliance")
        self.assertEqual(run("podman", "inspect", "--type=container", "--format={{.State.ExitCode}}", "appliance"), "0")
        run("podman", "rm", "appliance")

    def certificate(self, name: str) -> tuple[Path, Path]:
        """A self-signed certificate that the container's user can read, and its key."""
        folder = self.folder()
        certificate, key = folder / "certificate.pem", folder / "key.pem"
        subject = f"-subj /CN={name} -addext subjectAltName=DNS:{name} -addext basicConstraints=CA:FALSE"
        run(*f"openssl req -x509 -newkey rsa:2048 -nodes {subject} -out {certificate} -keyout {key}".split())
        certificate.chmod(0o644)
        return certificate, key

    def test_a_member_is_remembered_by_the_next_container(self) -> None:
        world = self.world()
        self.start(world, *documented(0))
        self.assertEqual(world.ask("#kayaks"), "Noted #kayaks")
        run("podman", "healthcheck", "run", "appliance")
        self.assertEqual(run("podman", "top", "appliance", "huser").split()[1:], ["65532"])
        self.assertIn("http://127.0.0.1:8081/admin/login/", self.cli("login"))
        self.assertNotIn("/admin/login/", run("podman", "logs", "appliance"))
        self.cli("backup", "backups/bot.tar")
        backup = self.folder() / "bot.tar"
        run("podman", "cp", "appliance:/data/backups/bot.tar", backup)
        self.stop()

        self.start(world, *documented(0))
        self.assertEqual(world.ask("#chess"), "Noted #kayaks #chess")
        self.stop()

        run("chown", "65532", backup)
        restore = [argument.replace("./bot.tar", str(backup)) for argument in documented(2)]
        run("podman", "run", "--network=none", *restore)
        self.start(world, *documented(0))
        self.assertEqual(world.ask("#bees"), "Noted #kayaks #bees")

    def test_the_health_check_fails_without_a_server(self) -> None:
        self.assertEqual(attempt("podman", "run", "--rm", "--network=none", "appliance", "health").returncode, 1)

    def test_it_holds_only_the_binary_and_its_licences(self) -> None:
        archive = self.folder() / "root.tar"
        run("podman", "export", "--output", archive, run("podman", "create", "appliance"))
        with tarfile.open(archive) as root:
            files = [entry.name for entry in root if not entry.isdir()]
        self.assertEqual([name for name in files if "share/doc/" not in name], ["usr/bin/appliance"])
        self.assertIn("usr/share/doc/appliance/NOTICES", files)

    def test_the_demo_is_reached_through_a_published_port(self) -> None:
        run("podman", "run", "-d", "--name=appliance", "-p", "127.0.0.1:8081:8081", "appliance", "serve", "--demo")
        link = until("a link", lambda: re.search(r"http://\S+/admin/login/\S+", run("podman", "logs", "appliance")))
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        with browser.open(link[0], timeout=30) as page:
            self.assertEqual(page.url, "http://127.0.0.1:8081/admin")
        self.stop()

    def test_it_resolves_names_calls_https_and_knows_time_zones(self) -> None:
        self.addCleanup(Names().close)
        certificate, key = self.certificate("api.example.org")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        world = self.world("api.example.org", tls)
        world.variables |= {
            "SSL_CERT_FILE": "/trusted.pem",
            "APPLIANCE_COMMUNITY__TIME_ZONE": "Asia/Kathmandu",
            "APPLIANCE_ROUNDS__SCHEDULE": "monday 10:00",
        }
        # As confined as in compose.yaml.
        confined = ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
        self.start(world, *confined, f"--volume={certificate}:/trusted.pem:ro", *documented(0))
        self.assertEqual(world.ask("#kayaks"), "Noted #kayaks")
        # Kathmandu is 5:45 ahead of UTC.
        minutes = json.loads(self.cli("round", "--json"))["next_at"] // 60_000
        self.assertEqual(divmod(minutes % (24 * 60), 60), (4, 15))

    def test_it_uses_a_sidecar_that_the_host_runs(self) -> None:
        home = self.folder()
        svc = [
            "env",
            f"--chdir={home}",
            f"XDG_DATA_HOME={home}",
            "HARNESSED_NET=appliance",
            f"{FILES}/appliance",
            "svc",
        ]
        run(*svc, "up", "ping")
        password = json.loads(run(*svc, "env", "ping", "--for=container", "--format=json"))["PING_TOKEN"]
        variables = ["-e", "APPLIANCE_STACK=ping", "-e", f"HARNESSED_SVC_PASSWORD={password}"]
        run("podman", "run", "--network=appliance", *variables, *documented(0))
        health = ["podman", "exec", "appliance", "appliance", "health", "--json"]
        until("the sidecar's tools", lambda: '"tools:ping": "ok"' in attempt(*health).stdout)

    def start_pebble(self) -> tuple[subprocess.Popen[bytes], Path]:
        """The certificate authority, and what its own address is trusted by."""
        self.addCleanup(Names().close)
        certificate, key = self.certificate("acme.example.org")
        settings = {
            "listenAddress": "127.0.0.1:14000",
            "managementListenAddress": "127.0.0.1:15000",
            "certificate": str(certificate),
            "privateKey": str(key),
            "httpPort": 80,
            # Where -p would lead port 443, were the network not shared.
            "tlsPort": 8081,
        }
        file = self.folder() / "pebble.json"
        file.write_text(json.dumps({"pebble": settings}))
        command = ["/usr/bin/pebble", "-config", str(file), "-dnsserver", "127.0.0.1:53"]
        variables = {"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"}
        pebble = self.enterContext(subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL))
        self.addCleanup(pebble.terminate)
        until("pebble", lambda: ":15000" in run("ss", "--listening", "--tcp", "--numeric"))
        return pebble, certificate

    def test_it_gets_a_certificate_keeps_it_and_takes_a_webhook_over_it(self) -> None:
        pebble, trusted = self.start_pebble()
        management = connect("acme.example.org", 15000, ssl.create_default_context(cafile=trusted))
        self.addCleanup(management.close)
        management.request("GET", "/roots/0")
        telegram_tls = ssl.create_default_context(cadata=management.getresponse().read().decode())

        world = self.world()
        world.variables |= {
            "APPLIANCE_ACME__URL": "https://acme.example.org:14000/dir",
            "APPLIANCE_ACME__CA_FILE": "/trusted.pem",
        }
        # Docker allows this in a container's own network. This test's network is shared with its containers.
        lowest_port = Path("/proc/sys/net/ipv4/ip_unprivileged_port_start")
        self.addCleanup(lowest_port.write_text, lowest_port.read_text())
        lowest_port.write_text("0")
        on_443 = ["-e", "LISTEN_ADDR=", "-e", f"APPLIANCE_DOMAIN={DOMAIN}"]
        for tag, port, options in [("#kayaks", 8081, []), ("#chess", 443, on_443)]:
            world.webhook = {}
            self.start(world, f"--volume={trusted}:/trusted.pem:ro", *options, *documented(1))
            webhook = until("the webhook to be registered", lambda: world.webhook)
            self.assertEqual(webhook["url"], f"https://{DOMAIN}/webhook/telegram")

            telegram = connect(DOMAIN, port, telegram_tls)
            headers = {"content-type": "application/json", "x-telegram-bot-api-secret-token": webhook["secret_token"]}
            telegram.request("POST", "/webhook/telegram", json.dumps(world.update(tag)), headers)
            self.assertEqual(telegram.getresponse().status, 200)
            telegram.close()
            world.reply_to(tag)
            run("podman", "healthcheck", "run", "appliance")
            self.stop()
            # So the second container can only have the certificate from the volume.
            pebble.terminate()


def connect(name: str, port: int, tls: ssl.SSLContext) -> http.client.HTTPConnection:
    """A connection to loopback, which must show a certificate for `name`."""
    connection = http.client.HTTPConnection(name, port)
    connection.sock = tls.wrap_socket(socket.create_connection(("127.0.0.1", port), 30), server_hostname=name)
    return connection
