"""The daily DAG."""
