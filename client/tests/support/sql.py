"""Spark and Flink behind one interface, for what their SQL has in common."""

from itertools import count
from typing import Any

from oracle.truth import Table
from support.flink import Flink, create_table, with_options
from support.spark import load

_CATALOGS = count()


class SparkSql:
    name = "spark"

    def __init__(self, session: Any) -> None:
        self.session = session
        self.pid = session.sparkContext._gateway.proc.pid

    def table(self, name: str, _: Table | str, /, **options: object) -> None:
        load(self.session, options).createOrReplaceTempView(name)

    def catalog(self, **options: object) -> str:
        """Spark keeps a catalog for good, so each gets a name of its own."""
        name = f"cass{next(_CATALOGS)}"
        self.session.conf.set(f"spark.sql.catalog.{name}", "saiplan.spark.SaiplanCatalog")
        for option, value in options.items():
            self.session.conf.set(f"spark.sql.catalog.{name}.{option}", str(value))
        return name

    def rows(self, query: str) -> list[list[Any]]:
        return list(map(list, self.session.sql(query).collect()))

    def plan(self, query: str) -> str:
        return str(self.rows(f"EXPLAIN {query}")[0][0])


class FlinkSql:
    name = "flink"

    def __init__(self, cluster: Flink) -> None:
        self._cluster = cluster
        self.pid = cluster.pid
        cluster.sql("SHOW TABLES")

    def table(self, name: str, columns: Table | str, /, **options: object) -> None:
        self._run(f"DROP TABLE IF EXISTS {name}", create_table(name, columns, options))

    def catalog(self, **options: object) -> str:
        self._run(f"CREATE CATALOG cass {with_options({'type': 'saiplan', **options})}")
        return "cass"

    def rows(self, query: str) -> list[list[Any]]:
        return self._run(query)

    def plan(self, query: str) -> str:
        return str(self.rows(f"EXPLAIN {query}")[0][0]).partition("Optimized Execution Plan")[2]

    def _run(self, *statements: str) -> list[list[Any]]:
        return list(self._cluster.call("sql", statements=statements, same_session=True))
