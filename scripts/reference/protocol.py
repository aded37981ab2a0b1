"""The gRPC calls, from the comments in the proto files."""

import subprocess
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet, ServiceDescriptorProto

from cohortd.v1 import selection_pb2
from cohortd_server.api.access.rules import AccessRule
from scripts.reference.markdown import code, table

ROOT = Path(__file__).parents[2]
PROTOC = ROOT / ".tools/protoc/bin/python"


def _compiled() -> FileDescriptorSet:
    """The stubs hold no comments, so the files are compiled again."""
    with tempfile.NamedTemporaryFile() as output:
        options = "-Iproto", "--include_imports", "--include_source_info", f"-o{output.name}"
        command = [str(PROTOC), "-m", "grpc_tools.protoc", *options, "proto/cohortd/v1/selection.proto"]
        subprocess.run(command, cwd=ROOT, check=True)
        return FileDescriptorSet.FromString(output.read())


def calls() -> str:
    *_, main = _compiled().file
    comments = {tuple(place.path): place.leading_comments for place in main.source_code_info.location}
    rows = []
    for method in selection_pb2.DESCRIPTOR.services_by_name["SelectionService"].methods:
        path = FileDescriptorProto.SERVICE_FIELD_NUMBER, 0, ServiceDescriptorProto.METHOD_FIELD_NUMBER
        link = f"[{code(method.name)}](../../proto/{method.input_type.file.name})"
        rows.append((link, code(AccessRule(method).role), comments[*path, method.index]))
    return table(("Call", "Role", "Does"), rows)
