"""A token service and an object store on loopback, answering as AWS documents it.

The store checks each signature against the secret that the token service gave out.
"""

import hashlib
import hmac
import http.server
import re
import ssl
import threading
import time
import urllib.parse

ROLE = "arn:aws:iam::111122223333:role/braid"


def _refusal(code: str, more: str = "") -> str:
    return f"<Error><Code>{code}</Code><Message>Refused.</Message>{more}</Error>"


class MockAws:
    def __init__(self, rig, tls: ssl.SSLContext | None = None):
        self.identity = "first.identity+token"  # The one that is taken.
        self.lifetime = 3600
        self.sts_is_down = False
        self.sessions: list[dict] = []
        self.puts: list[tuple[str, int]] = []  # The key's id, and the status.
        self.objects: dict[str, bytes] = {}
        mock = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                self.reply(*mock._assume_role(dict(urllib.parse.parse_qsl(self.body().decode()))))

            def do_PUT(self) -> None:
                self.reply(*mock._put(self.path, self.headers, self.body()))

            def body(self) -> bytes:
                return self.rfile.read(int(self.headers["Content-Length"]))

            def reply(self, status: int, text: str) -> None:
                self.send_response(status)
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_) -> None:
                pass

        server = rig.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        rig.callback(server.shutdown)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def lasting_keys(self) -> dict:
        """As an environment, for a client that does not ask the token service."""
        self.sessions.append({"secret": "secret", "token": None, "expires": float("inf")})
        key = f"KEY{len(self.sessions) - 1}"
        return {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": "secret"}

    def expire_all(self) -> None:
        for session in self.sessions:
            session["expires"] = 0

    def _assume_role(self, form: dict) -> tuple[int, str]:
        name = form.pop("RoleSessionName", "")
        wanted = {"Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15", "RoleArn": ROLE}
        if self.sts_is_down:
            return 503, _refusal("ServiceUnavailable")
        if form != wanted | {"WebIdentityToken": self.identity}:
            return 400, _refusal("InvalidIdentityToken")
        if not re.fullmatch(r"[\w+=,.@-]{2,64}", name):
            return 400, _refusal("ValidationError")
        number = len(self.sessions)
        expires = int(time.time()) + self.lifetime
        session = {"secret": f"secret/{number}+", "token": f"session/token+{number}=" * 60}
        self.sessions.append(session | {"expires": expires, "name": name})
        return 200, (
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\n"
            f"  <SessionToken>{session['token']}</SessionToken>\n"
            f"  <SecretAccessKey>{session['secret']}</SecretAccessKey>\n"
            f"  <Expiration>{time.strftime('%FT%TZ', time.gmtime(expires))}</Expiration>\n"
            f"  <AccessKeyId>KEY{number}</AccessKeyId>\n"
            "</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
        )

    def _put(self, path: str, headers, body: bytes) -> tuple[int, str]:
        form = r"AWS4-HMAC-SHA256 Credential=KEY(\d+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)"
        number, scope, signed, signature = re.fullmatch(form, headers["Authorization"]).groups()
        session = self.sessions[int(number)]
        lines = "".join(f"{name}:{headers[name]}\n" for name in signed.split(";"))
        request = f"PUT\n{path}\n\n{lines}\n{signed}\n{hashlib.sha256(body).hexdigest()}"
        digest = hashlib.sha256(request.encode()).hexdigest()
        key = f"AWS4{session['secret']}".encode()
        to_sign = f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{scope}\n{digest}"
        for part in (*scope.split("/"), to_sign):
            key = hmac.digest(key, part.encode(), "sha256")

        if key.hex() != signature or headers["x-amz-security-token"] != session["token"]:
            answer = 403, _refusal("SignatureDoesNotMatch")
        elif time.time() >= session["expires"]:
            answer = 400, _refusal("ExpiredToken", f"<Token-0>{session['token']}</Token-0>")
        else:
            self.objects[path] = body
            answer = 200, ""
        self.puts.append((f"KEY{number}", answer[0]))
        return answer
