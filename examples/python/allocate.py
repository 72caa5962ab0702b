"""Allocates, confirms and releases, with retries. See ../README.md for the stubs."""

import os
import sys
import time
import uuid
from collections.abc import Callable
from typing import TypeVar

import grpc
from berth.v1 import allocator_pb2 as api
from berth.v1 import allocator_pb2_grpc, placement_pb2

RETRYABLE = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED}
TIMEOUT_SECONDS = 10.0
RETRY_SECONDS = 60.0

Reply = TypeVar("Reply")


def call(rpc: Callable[..., Reply], request: object) -> Reply:
    """Sends the same request again, which its request_id makes safe."""
    token = os.environ.get("BERTH_TOKEN")
    metadata = [("authorization", f"Bearer {token}")] if token else []
    pause, deadline = 0.1, time.monotonic() + RETRY_SECONDS
    while True:
        try:
            return rpc(request, timeout=TIMEOUT_SECONDS, metadata=metadata)
        except grpc.RpcError as error:
            if error.code() not in RETRYABLE or time.monotonic() > deadline:
                raise
            print(f"retrying: {error.details()}", file=sys.stderr)
        time.sleep(pause)
        pause = min(pause * 2, 2.0)


def main() -> None:
    """Takes the room for two replicas, and gives it back."""
    address = os.environ.get("BERTH_ADDR", "127.0.0.1:50051")
    with grpc.insecure_channel(address) as channel:
        berth = allocator_pb2_grpc.AllocatorServiceStub(channel)
        web = placement_pb2.Component(
            name="web", replicas=2, requests={"cpu": "500m", "memory": "512Mi"}
        )
        request = api.AllocateRequest(
            request_id=str(uuid.uuid4()),
            tenant="acme",
            application="shop",
            components=[web],
        )
        allocation = call(berth.Allocate, request).allocation
        print(f"placed on {allocation.cluster}")

        # Deploy here, with allocation.pod_labels on each pod.

        call(berth.ConfirmAllocation, api.ConfirmAllocationRequest(id=allocation.id))
        print("confirmed")
        call(berth.ReleaseAllocation, api.ReleaseAllocationRequest(id=allocation.id))
        print("released")


if __name__ == "__main__":
    try:
        main()
    except grpc.RpcError as refusal:
        sys.exit(f"{refusal.code().name}: {refusal.details()}")
