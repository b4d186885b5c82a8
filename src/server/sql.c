/*
 * sql.c
 *		One call of SPI.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "server/sql.h"

char *
ced_quoted_relation(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

uint64
ced_run_sql(const char *sql, int count, Oid *types, Datum *values, Snapshot snapshot)
{
	SPIPlanPtr plan;
	uint64 rows;

	SPI_connect();
	plan = SPI_prepare(sql, count, types);
	if (plan == NULL ||
		SPI_execute_snapshot(plan, values, NULL, snapshot, InvalidSnapshot, false, true, 0) < 0)
		elog(ERROR, "could not run: %s", sql);
	rows = SPI_processed;
	SPI_finish();
	return rows;
}
