"""Throwaway S3, Azure and GCS servers, and their buckets as other people's clients see them."""

import base64
import json
import os
import uuid
from abc import ABC, abstractmethod
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import boto3
import botocore.session
import requests
from azure.storage.blob import ContainerClient, PublicAccess, generate_container_sas
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from support.gcs_server import ACCESS_TOKENS, CLIENT_SECRET, PUBLIC, REFRESH_TOKENS
from support.http_proxy import Request
from support.processes import NO_LOOKUPS as NO_LOOKUPS
from support.processes import SERVERS, Process

TESTS = Path(__file__).resolve().parents[1]

REGION = "us-east-1"
S3_KEY_ID = "tidegate"
S3_SECRET = "s3-right-secret"
S3_WRONG_SECRET = "s3-wrong-secret"

AZURE_ACCOUNT = "tidegate"
AZURE_KEY = base64.b64encode(b"azure-right-key".ljust(64, b".")).decode()
AZURE_WRONG_KEY = base64.b64encode(b"azure-wrong-key".ljust(64, b".")).decode()

GCS_WRONG_TOKEN = "gcs-wrong-refresh-token"


class Bucket(ABC):
    """The `env` methods give tidegate's variables. Their `port` is that of a proxy to the server."""

    scheme: str
    secrets: list[str]

    def __init__(self, port: int) -> None:
        self.port = port
        self.name = f"b{uuid.uuid4().hex[:16]}"
        self.uri = f"{self.scheme}://{self.name}"

    def endpoint(self, port: int | None = None) -> str:
        return f"http://127.0.0.1:{port or self.port}"

    @abstractmethod
    def env(self, port: int | None = None) -> dict[str, str]: ...

    @abstractmethod
    def anonymous_env(self, port: int | None = None) -> dict[str, str]: ...

    @abstractmethod
    def wrong_env(self, port: int | None = None) -> dict[str, str]: ...

    @abstractmethod
    def read_only_env(self, port: int | None = None) -> dict[str, str]: ...

    @abstractmethod
    def make_public(self) -> None:
        """Lets anyone get and list."""

    @abstractmethod
    def keys(self, prefix: str = "") -> list[str]: ...

    @abstractmethod
    def get(self, key: str) -> bytes: ...

    @abstractmethod
    def put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def remove(self, key: str) -> None: ...

    def empty(self) -> None:
        for key in self.keys():
            self.remove(key)

    @abstractmethod
    def io_properties(self) -> dict[str, str]:
        """With which PyIceberg reads and writes here."""

    @abstractmethod
    def sign(self, request: Request) -> None:
        """Authorises a request again, after a proxy's hook has edited headers that its signature covers."""


@cache
def aws_session() -> Any:
    """Reads no profile and no configuration file of this machine."""
    session = botocore.session.Session({"profile": (None, None, None, None)})
    session.set_config_variable("config_file", os.devnull)
    session.set_config_variable("credentials_file", os.devnull)
    return boto3.Session(S3_KEY_ID, S3_SECRET, region_name=REGION, botocore_session=session)


class S3Bucket(Bucket):
    scheme = "s3"

    def __init__(self, port: int) -> None:
        super().__init__(port)
        self.secrets = [S3_SECRET, S3_WRONG_SECRET]
        self.client = self._client("s3")
        self.client.create_bucket(Bucket=self.name)

    def env(self, port: int | None = None) -> dict[str, str]:
        return self.anonymous_env(port) | {"AWS_ACCESS_KEY_ID": S3_KEY_ID, "AWS_SECRET_ACCESS_KEY": S3_SECRET}

    def anonymous_env(self, port: int | None = None) -> dict[str, str]:
        return {"AWS_ENDPOINT_URL": self.endpoint(port), "AWS_REGION": REGION}

    def wrong_env(self, port: int | None = None) -> dict[str, str]:
        return self.env(port) | {"AWS_SECRET_ACCESS_KEY": S3_WRONG_SECRET}

    def read_only_env(self, port: int | None = None) -> dict[str, str]:
        return self.env_for_policy(self._read_policy(), port)

    def env_for_policy(self, policy: dict[str, Any], port: int | None = None) -> dict[str, str]:
        """Temporary credentials that may do only what an IAM policy allows. They are added to `secrets`."""
        issued = self._client("sts").assume_role(
            RoleArn="arn:aws:iam::000000000000:role/test", RoleSessionName="test", Policy=json.dumps(policy)
        )["Credentials"]
        self.secrets += [issued["SecretAccessKey"], issued["SessionToken"]]
        return self.anonymous_env(port) | {
            "AWS_ACCESS_KEY_ID": issued["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": issued["SecretAccessKey"],
            "AWS_SESSION_TOKEN": issued["SessionToken"],
        }

    def make_public(self) -> None:
        self.client.put_bucket_policy(Bucket=self.name, Policy=json.dumps(self._read_policy(Principal="*")))

    def sizes(self, prefix: str = "") -> dict[str, int]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return {item["Key"]: item["Size"] for page in pages for item in page.get("Contents", [])}

    def keys(self, prefix: str = "") -> list[str]:
        return sorted(self.sizes(prefix))

    def get(self, key: str) -> bytes:
        return bytes(self.client.get_object(Bucket=self.name, Key=key)["Body"].read())

    def put(self, key: str, data: bytes) -> None:
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def remove(self, key: str) -> None:
        self.client.delete_object(Bucket=self.name, Key=key)

    def io_properties(self) -> dict[str, str]:
        return {
            "s3.endpoint": self.endpoint(),
            "s3.region": REGION,
            "s3.access-key-id": S3_KEY_ID,
            "s3.secret-access-key": S3_SECRET,
        }

    def sign(self, request: Request) -> None:
        request.headers.pop("x-amz-security-token", None)
        covered = {name: value for name, value in request.headers.items() if name.lower().startswith("x-amz-")}
        signed = AWSRequest(request.method, f"http://{request.headers['Host']}{request.path}", covered)
        signer = S3SigV4Auth(Credentials(S3_KEY_ID, S3_SECRET), "s3", REGION)
        # The header may name a way of framing the body, rather than its hash.
        signer.payload = lambda _: request.headers.get("x-amz-content-sha256", "UNSIGNED-PAYLOAD")
        signer.add_auth(signed)
        request.headers.update(signed.headers.items())

    def _client(self, service: str) -> Any:
        config = Config(
            s3={"addressing_style": "path"},
            proxies={},
            defaults_mode="legacy",
            signature_version="s3v4" if service == "s3" else None,
        )
        return aws_session().client(service, endpoint_url=self.endpoint(), config=config)

    def _read_policy(self, **more: str) -> dict[str, Any]:
        statement = {
            "Effect": "Allow",
            "Action": ["s3:GetObject", "s3:ListBucket"],
            "Resource": [f"arn:aws:s3:::{self.name}", f"arn:aws:s3:::{self.name}/*"],
        }
        return {"Version": "2012-10-17", "Statement": [statement | more]}


class Minio(Process):
    def new_bucket(self) -> S3Bucket:
        return S3Bucket(self.port)

    def _start(self) -> None:
        self._launch(
            "minio",
            *("server", "data", "--quiet", "--address", f"127.0.0.1:{self.port}"),
            MINIO_ROOT_USER=S3_KEY_ID,
            MINIO_ROOT_PASSWORD=S3_SECRET,
            MINIO_UPDATE="off",
            MINIO_BROWSER="off",
            MINIO_CALLHOME_ENABLE="off",
        )
        self._wait_for("/minio/health/cluster")


class AzureBucket(Bucket):
    scheme = "az"

    def __init__(self, port: int) -> None:
        super().__init__(port)
        self._read_only_sas = self._sas("rl")
        signature = self._read_only_sas.partition("sig=")[2].partition("&")[0]
        self.secrets = [AZURE_KEY, AZURE_WRONG_KEY, signature, unquote(signature)]
        self.client = ContainerClient.from_connection_string(
            self.env()["AZURE_STORAGE_CONNECTION_STRING"], self.name, use_env_settings=False
        )
        self.client.create_container()

    def env(self, port: int | None = None) -> dict[str, str]:
        return self._env(port, f"AccountKey={AZURE_KEY}")

    def anonymous_env(self, port: int | None = None) -> dict[str, str]:
        return self._env(port)

    def wrong_env(self, port: int | None = None) -> dict[str, str]:
        return self._env(port, f"AccountKey={AZURE_WRONG_KEY}")

    def read_only_env(self, port: int | None = None) -> dict[str, str]:
        return self._env(port, f"SharedAccessSignature={self._read_only_sas}")

    def make_public(self) -> None:
        self.client.set_container_access_policy({}, PublicAccess.CONTAINER)

    def keys(self, prefix: str = "") -> list[str]:
        return sorted(blob.name for blob in self.client.list_blobs(prefix or None))

    def get(self, key: str) -> bytes:
        return self.client.download_blob(key).readall()

    def put(self, key: str, data: bytes) -> None:
        self.client.upload_blob(key, data, overwrite=True)

    def remove(self, key: str) -> None:
        self.client.delete_blob(key)

    def io_properties(self) -> dict[str, str]:
        return {
            "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO",  # A StaticTable would use Arrow, which ignores the rest.
            "adls.connection-string": self.env()["AZURE_STORAGE_CONNECTION_STRING"],
        }

    def sign(self, request: Request) -> None:
        request.headers.pop("Authorization", None)
        request.path += ("&" if "?" in request.path else "?") + self._sas("racwdl")

    def _env(self, port: int | None, *credentials: str) -> dict[str, str]:
        parts = (f"AccountName={AZURE_ACCOUNT}", *credentials, f"BlobEndpoint={self.endpoint(port)}/{AZURE_ACCOUNT}")
        return {"AZURE_STORAGE_CONNECTION_STRING": ";".join(parts)}

    def _sas(self, permission: str) -> str:
        expiry = datetime.now(UTC) + timedelta(days=1)
        return generate_container_sas(AZURE_ACCOUNT, self.name, AZURE_KEY, permission=permission, expiry=expiry)


class Azurite(Process):
    def new_bucket(self) -> AzureBucket:
        return AzureBucket(self.port)

    def _start(self) -> None:
        self._launch(
            "node",
            str(SERVERS / "node_modules/.bin/azurite-blob"),
            *("--blobHost", "127.0.0.1", "--blobPort", str(self.port)),
            *("--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"),
            AZURITE_ACCOUNTS=f"{AZURE_ACCOUNT}:{AZURE_KEY}",
        )
        self._wait_for(f"/{AZURE_ACCOUNT}?comp=list", 403)


class OpenGcsBucket(Bucket):
    """On a server that checks no credentials."""

    scheme = "gs"

    def __init__(self, port: int) -> None:
        super().__init__(port)
        self.secrets = []
        self._call("POST", "storage/v1/b", json={"name": self.name})

    def env(self, port: int | None = None) -> dict[str, str]:
        return self.anonymous_env(port)

    def anonymous_env(self, port: int | None = None) -> dict[str, str]:
        return {"STORAGE_EMULATOR_HOST": self.endpoint(port)}

    def wrong_env(self, port: int | None = None) -> dict[str, str]:
        raise NotImplementedError("this server lets anyone do anything")

    def read_only_env(self, port: int | None = None) -> dict[str, str]:
        raise NotImplementedError("this server lets anyone do anything")

    def make_public(self) -> None:
        pass

    def keys(self, prefix: str = "") -> list[str]:
        names: list[str] = []
        query = {"prefix": prefix}
        while True:
            page = self._call("GET", f"storage/v1/b/{self.name}/o", params=query).json()
            names += (item["name"] for item in page.get("items", []))
            if not page.get("nextPageToken"):
                return sorted(names)
            query["pageToken"] = page["nextPageToken"]

    def get(self, key: str) -> bytes:
        return self._call("GET", f"storage/v1/b/{self.name}/o/{quote(key, safe='')}?alt=media").content

    def put(self, key: str, data: bytes) -> None:
        self._call("POST", f"upload/storage/v1/b/{self.name}/o?uploadType=media&name={quote(key, safe='')}", data=data)

    def remove(self, key: str) -> None:
        self._call("DELETE", f"storage/v1/b/{self.name}/o/{quote(key, safe='')}")

    def io_properties(self) -> dict[str, str]:
        expiry = datetime.now(UTC) + timedelta(days=1)
        return {
            "gcs.service.host": self.endpoint(),
            "gcs.oauth2.token": ACCESS_TOKENS["writer"],
            "gcs.oauth2.token-expires-at": str(int(expiry.timestamp() * 1000)),
        }

    def sign(self, request: Request) -> None:
        request.headers["Authorization"] = f"Bearer {ACCESS_TOKENS['writer']}"

    def _call(self, method: str, path: str, **options: Any) -> requests.Response:
        with requests.Session() as session:
            session.trust_env = False
            session.headers["Authorization"] = f"Bearer {ACCESS_TOKENS['writer']}"
            response = session.request(method, f"{self.endpoint()}/{path}", timeout=60, **options)
        response.raise_for_status()
        return response


class GcsBucket(OpenGcsBucket):
    """Tokens come straight from the server, even when the endpoint is a proxy."""

    def __init__(self, port: int, folder: Path) -> None:
        super().__init__(port)
        self.secrets = [CLIENT_SECRET, GCS_WRONG_TOKEN, *REFRESH_TOKENS.values(), *ACCESS_TOKENS.values()]
        self._folder = folder

    def env(self, port: int | None = None) -> dict[str, str]:
        return self._env(port, "writer")

    def wrong_env(self, port: int | None = None) -> dict[str, str]:
        return self._env(port, "wrong")

    def read_only_env(self, port: int | None = None) -> dict[str, str]:
        return self._env(port, "reader")

    def make_public(self) -> None:
        self._call("PUT", f"storage/v1/b/{self.name}/iam", json={"bindings": [PUBLIC]})

    def _env(self, port: int | None, role: str) -> dict[str, str]:
        return self.anonymous_env(port) | {"GOOGLE_APPLICATION_CREDENTIALS": str(self._folder / f"{role}.json")}


class Gcs(Process):
    """Not a thread, because PyArrow waits for some replies while it holds the interpreter's lock."""

    def new_bucket(self) -> GcsBucket:
        return GcsBucket(self.port, self.folder)

    def _start(self) -> None:
        for role, token in (REFRESH_TOKENS | {"wrong": GCS_WRONG_TOKEN}).items():
            credentials = {
                "type": "authorized_user",
                "client_id": "tidegate",
                "client_secret": CLIENT_SECRET,
                "refresh_token": token,
                "token_uri": f"http://127.0.0.1:{self.port}/token",
            }
            (self.folder / f"{role}.json").write_text(json.dumps(credentials))
        self._launch("python", "-B", "-m", "support.gcs_server", str(self.port), PYTHONPATH=str(TESTS))
        self._wait_for("/storage/v1/b/none", 404)


class GcsEmulator(Process):
    """A store that ignores ifGenerationMatch."""

    def new_bucket(self) -> OpenGcsBucket:
        return OpenGcsBucket(self.port)

    def _start(self) -> None:
        address = ("--host", "127.0.0.1", "--port", str(self.port))
        self._launch("python", "-m", "gcp_storage_emulator", "start", *address, "--in-memory", "--quiet")
        self._wait_for("/")
