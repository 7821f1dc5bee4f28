apiVersion: v2
name: tailgate
description: A latency-budget profiler for LLM and RAG applications
version: 0.2.0
appVersion: 0.2.0
