"""The lake, and the Dask jobs that fill it. docs/cluster.md describes both."""

from importlib.util import find_spec

from tailgate_budgets import TailgateError

if not all(map(find_spec, ("cryptography", "deltalake", "distributed", "obstore"))):
    raise TailgateError(
        "a lake needs the extra `cluster`; in Tailgate's checkout, run: pip install '.[cluster]'"
    )
