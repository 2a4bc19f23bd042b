"""The results page inside the Airflow UI."""
