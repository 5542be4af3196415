"""Takes OTLP over HTTP and gRPC. Prints its two ports, then each request as OpenTelemetry's definitions decode it."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

printing = threading.Lock()


def show(request, path, authorization):
    def plain(span):
        attributes = {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in span.attributes}
        ids = {"trace": span.trace_id.hex(), "id": span.span_id.hex(), "parent": span.parent_span_id.hex()}
        assert len(span.trace_id) == 16 and len(span.span_id) == 8
        assert 1.6e18 < span.start_time_unix_nano <= span.end_time_unix_nano
        return {"name": span.name, **ids, **attributes}

    spans = [
        plain(span) for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans
    ]
    with printing:
        print(json.dumps({"path": path, "authorization": authorization, "spans": spans}), flush=True)


class Http(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.headers["content-type"] == "application/x-protobuf"
        body = self.rfile.read(int(self.headers["content-length"]))
        show(trace_service_pb2.ExportTraceServiceRequest.FromString(body), self.path, self.headers["authorization"])
        self.send_response(200)
        self.end_headers()


class Grpc(trace_service_pb2_grpc.TraceServiceServicer):
    def Export(self, request, context):
        show(request, "grpc", dict(context.invocation_metadata()).get("authorization"))
        return trace_service_pb2.ExportTraceServiceResponse()


over_grpc = grpc.server(ThreadPoolExecutor(1))
trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Grpc(), over_grpc)
over_http = HTTPServer(("127.0.0.1", 0), Http)
ports = [over_http.server_port, over_grpc.add_insecure_port("127.0.0.1:0")]
over_grpc.start()
print(json.dumps(ports), flush=True)
over_http.serve_forever()
