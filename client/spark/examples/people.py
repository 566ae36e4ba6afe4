"""Filters the demo table, and shows what was pushed down.

spark-submit --jars build/dist/saiplan-spark-3.5-0.1.0.jar client/spark/examples/people.py \
    [HOST:PORT] tests/fixtures/people

With HOST:PORT it reads through that server, and the path must be as the server sees it.
"""

import sys

from pyspark.sql import SparkSession

*server, source = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()

reader = spark.read.format("saiplan")
if server:
    reader = reader.option("server", server[0])
women = reader.load(source).where("age > 30 AND gender = 'female'")
women.explain()
women.groupBy("city").avg("score").show()
print(women.count(), "women")
spark.stop()
