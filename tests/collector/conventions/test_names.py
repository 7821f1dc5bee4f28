from random import Random
from string import ascii_letters, digits

import polars as pl
import pytest

from tailgate_collector.attribution.names import without_ids, without_sure_ids


def test_ids_go():
    expected = {
        "run 01ARZ3NDEKTSVRFFQAVGZEKTSV": "run {id}",
        "thread_V1StGXR8_Z5jdHi6B-myT poll": "thread_{id} poll",
        "chatcmpl-BxKqZpLmWvTnRsYdHgFjCkXe": "chatcmpl-{id}",
        "SELECT a FROM t2 WHERE b = 'it''s' OR c>1.5": "SELECT a FROM t2 WHERE b = {id} OR c>{id}",
        "DELETE FROM t WHERE id IN (1, 2, 3)": "DELETE FROM t WHERE id IN ({id})",
        "INSERT INTO t VALUES (?, ?), (?, ?)": "INSERT INTO t VALUES ({id})",
        "Scheduler [TP 0] (host:5f3a9c01 | pid:77)": "Scheduler [TP 0] (host:{id} | pid:{id})",
        "connect 10.0.3.17": "connect {id}",
        "api-7d9f8b6c5d-x2k4q": "api-{id}",
        "GET /a/1/2/3": "GET /a/{id}/{id}/{id}",
        "mail ann@example.com": "mail {id}",
        "load user1234567": "load {id}",
        "chat gpt-4o-88123456": "chat gpt-4o-{id}",
        " ": "(unnamed)",
    }
    assert without_ids(pl.Series(list(expected))).to_list() == list(expected.values())


@pytest.mark.parametrize("plain", [without_ids, without_sure_ids])
def test_models_and_ordinary_names_stay(plain):
    names = [
        "chat gpt-4o-2024-08-06",
        "chat claude-3-5-sonnet-20241022",
        "chat us.anthropic.claude-sonnet-4-20250514-v1:0",
        "chat meta-llama/Llama-3.1-405B-Instruct",
        "chat Qwen/Qwen3-30B-A3B-Instruct-2507",
        "chat mistral-large-2411",
        "chat gemini-2.0-flash-001",
        "embeddings text-embedding-ada-002",
        "Qwen2VL72BInstruct",
        "RunnableWithMessageHistory.invoke",
        "getUserByIdAndOrgId",
        "OpenAIGPTModelCall",
        "XMLHttpRequestUpload",
        "DynamoDB.BatchGetItem",
        "BM25Retriever._get_relevant_documents",
        "SELECT shop.orders",
        "select the user's 2 best",
        "résumé für Köln 2",
    ]
    assert plain(pl.Series(names)).to_list() == names


@pytest.mark.parametrize(
    ("alphabet", "length"),
    [
        (ascii_letters + digits, 22),
        (ascii_letters + digits + "_-", 21),
        ("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 26),
    ],
)
def test_few_random_ids_pass_for_words(alphabet, length):
    rng = Random(0)
    names = [f"job {''.join(rng.choices(alphabet, k=length))}" for _ in range(2000)]
    assert without_ids(pl.Series(names)).n_unique() < 40
