"""The former home of this name, which is now in `flush`."""

from tailgate_collector.pipeline.flush import SET_ASIDE

__all__ = ["SET_ASIDE"]
