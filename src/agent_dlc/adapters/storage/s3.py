"""A prefix in S3 as an object store."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from agent_dlc.adapters.aws import AwsRefusal, calling, client
from agent_dlc.adapters.storage.base import Changed, ObjectInfo, Stored

_LOST_THE_RACE = {"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"}


@dataclass(frozen=True)
class S3Store:
    bucket: str
    prefix: str

    def uri(self, key: str = "") -> str:
        return f"s3://{self.bucket}/{self._key(key)}".rstrip("/")

    def entries(self, folder: str = "") -> list[ObjectInfo]:
        under = self._key(folder.rstrip("/") + "/" if folder else "")
        with calling(self.uri(folder)):
            pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=under)
            found = [one for page in pages for one in page.get("Contents", []) if not one["Key"].endswith("/")]
        return [ObjectInfo(one["Key"].removeprefix(self._key("")), one["Size"], one["LastModified"]) for one in found]

    def read(self, key: str) -> Stored | None:
        try:
            with calling(self.uri(key)):
                found = self._s3.get_object(Bucket=self.bucket, Key=self._key(key))
                return Stored(found["Body"].read(), found["ETag"])
        except AwsRefusal as refusal:
            if refusal.code == "NoSuchKey":
                return None
            raise

    def swap(self, key: str, content: bytes, tag: str | None) -> None:
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        try:
            with calling(self.uri(key)):
                self._s3.put_object(Bucket=self.bucket, Key=self._key(key), Body=content, **condition)
        except AwsRefusal as refusal:
            if refusal.code not in _LOST_THE_RACE:
                raise
            # boto3 retries a write whose response was lost, and the retry then conflicts with our own first write.
            if not (stored := self.read(key)) or stored.content != content:
                raise Changed(f"{self.uri(key)} was changed meanwhile") from None

    def upload(self, file: Path, key: str) -> None:
        with file.open("rb") as source, calling(self.uri(key)):
            self._s3.upload_fileobj(source, self.bucket, self._key(key))

    def download(self, key: str, file: Path) -> None:
        with file.open("wb") as target, calling(self.uri(key), **{"404": "no such object"}):
            self._s3.download_fileobj(self.bucket, self._key(key), target)

    def delete(self, key: str) -> None:
        with calling(self.uri(key)):
            self._s3.delete_object(Bucket=self.bucket, Key=self._key(key))

    @cached_property
    def _s3(self) -> Any:
        return client("s3")

    def _key(self, key: str) -> str:
        return f"{self.prefix}/{key}" if self.prefix else key
