"""`relations` with Spark SQL: explode each list into its pairs, then group them."""

from pyspark.sql import functions as sql
from shared import parse_arguments
from shared_spark import read_sets, write_rows

arguments = parse_arguments()
lists = read_sets(arguments.log).withColumn("items", sql.array_sort("items"))
first_items = lists.select("owner", "items", sql.posexplode("items").alias("position", "a"))
later_items = sql.slice("items", sql.col("position") + 2, sql.size("items"))
pairs = first_items.select("owner", "a", sql.explode(later_items).alias("b"))
owners = sql.array_join(sql.array_sort(sql.collect_list("owner")), ",")
# Nearly all pairs are distinct within a partition, so grouping before the shuffle is wasted work.
rows = pairs.repartition("a", "b").groupBy("a", "b").agg(owners.alias("owners"))
write_rows(rows, arguments.output)
