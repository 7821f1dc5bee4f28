"""What both receivers say."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tailgate_collector.pipeline.deliveries import Delivery

# Stock exporters drop a batch at once when asked to wait longer than their deadline.
RETRY_AFTER_S = 1


def acknowledgement(delivery: Delivery) -> ExportTraceServiceResponse:
    response = ExportTraceServiceResponse()
    if delivery.refused:
        response.partial_success.rejected_spans = delivery.refused.total()
        response.partial_success.error_message = "; ".join(
            f"{count} refused: {reason}" for reason, count in delivery.refused.most_common(10)
        )
    return response
