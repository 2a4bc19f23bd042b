"""`similar` with Spark's MinHashLSH, whose join checks the real sets itself."""

from pyspark.ml.feature import CountVectorizer, MinHashLSH
from pyspark.sql import functions as sql
from shared import compute_band_count, parse_arguments
from shared_spark import read_sets, write_rows

arguments = parse_arguments()
sets = read_sets(arguments.log).cache()
vectoriser = CountVectorizer(inputCol="items", outputCol="vector", binary=True, vocabSize=2**31 - 1)
vectors = vectoriser.fit(sets).transform(sets).select("owner", "vector").cache()

# Spark has no bands: each of its tables is a band of one row.
tables = compute_band_count(arguments.threshold, rows=1)
model = MinHashLSH(inputCol="vector", outputCol="hashes", numHashTables=tables, seed=1).fit(vectors)
# It keeps distances strictly below the limit, but the threshold is inclusive.
pairs = model.approxSimilarityJoin(vectors, vectors, float(1 - arguments.threshold) + 1e-9)

a, b = sql.col("datasetA.owner"), sql.col("datasetB.owner")
distance = sql.bround(sql.col("distCol").cast("decimal(13,12)"), 6).cast("string")
write_rows(
    pairs.where(a < b).select(distance.alias("d"), a.alias("a"), b.alias("b")), arguments.out
)
