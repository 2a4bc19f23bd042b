"""The Airflow installation that the commands set up and run."""
