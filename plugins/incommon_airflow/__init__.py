"""Operators, sensors and the results page for Airflow."""
