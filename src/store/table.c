/*
 * table.c
 *		Finds ced_fdw tables, and matches their options with their columns.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/genam.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "commands/dbcommands.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "server/background.h"
#include "server/extension.h"
#include "server/result.h"
#include "store/table.h"

/* Goes by the handler, because the wrapper can be renamed. */
bool
ced_is_our_server(Oid server)
{
	Oid handler = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler;

	return OidIsValid(handler) && strcmp(get_func_name(handler), "ced_fdw_handler") == 0;
}

bool
ced_is_our_table(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE &&
		   ced_is_our_server(GetForeignServerIdByRelId(relid));
}

List *
ced_all_tables(void)
{
	Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, ForeignTableRelidIndexId, true, NULL, 0, NULL);
	List *tables = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_foreign_table table = (Form_pg_foreign_table) GETSTRUCT(tuple);

		if (ced_is_our_server(table->ftserver))
			tables = lappend_oid(tables, table->ftrelid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return tables;
}

int
ced_table_find_column(const CedTable *table, AttrNumber attnum)
{
	for (int i = Min(attnum, table->ncolumns) - 1; i >= 0; i--)
		if (table->columns[i].attnum == attnum)
			return i;
	return -1;
}

const char *
ced_table_column_name(const CedTable *table, int column)
{
	return NameStr(
		TupleDescAttr(RelationGetDescr(table->rel), table->columns[column].attnum - 1)->attname);
}

static int
column_named(const CedTable *table, const char *name, const char *option)
{
	StringInfoData names;

	for (int i = 0; i < table->ncolumns; i++)
		if (strcmp(ced_table_column_name(table, i), name) == 0)
			return i;

	initStringInfo(&names);
	for (int i = 0; i < table->ncolumns; i++)
		appendStringInfo(&names, "%s%s", i > 0 ? ", " : "",
						 quote_identifier(ced_table_column_name(table, i)));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("column \"%s\" in option \"%s\" of table \"%s\" does not exist", name, option,
				   RelationGetRelationName(table->rel)),
			errhint("The columns are: %s.", names.data));
}

AttrNumber
ced_table_default_time(Relation rel)
{
	AttrNumber date = InvalidAttrNumber;

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(RelationGetDescr(rel), i);
		Oid type = column->atttypid >= FirstGenbkiObjectId ? getBaseType(column->atttypid)
														   : column->atttypid;

		if (type == TIMESTAMPTZOID || type == TIMESTAMPOID)
			return column->attnum;
		if (type == DATEOID && date == InvalidAttrNumber)
			date = column->attnum;
	}
	return date;
}

static void
check_time_unit(const CedTable *table, bool is_integer)
{
	const CedTableOptions *options = &table->options;

	if (!is_integer && options->ticks_per_second > 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"time_unit\" is only for a time column of type bigint or integer"));
	if (is_integer && options->ticks_per_second == 0 &&
		(options->retention != NULL || options->keep_local != NULL))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("option \"%s\" needs the unit of time column \"%s\"",
					   options->retention != NULL ? "retention" : "keep_local",
					   options->time_column),
				errhint("Set option \"time_unit\" to s, ms, us or ns. Times count from 1970."));
}

static int
find_time_column(const CedTable *table)
{
	const char *name = table->options.time_column;
	int column = name != NULL ? column_named(table, name, "time_column")
							  : ced_table_find_column(table, ced_table_default_time(table->rel));
	Oid type;

	if (column < 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
			errmsg("table \"%s\" has no time column", RelationGetRelationName(table->rel)),
			errhint(
				"Add a column of type timestamptz, timestamp or date, or name an integer column in option \"time_column\"."));

	type = table->columns[column].codec.base_type;
	if (!ced_is_time_type(type))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" in option \"time_column\" has type %s", name,
					   format_type_be(type)),
				errhint("Valid types are: timestamptz, timestamp, date, bigint, integer."));
	check_time_unit(table, type == INT8OID || type == INT4OID);
	return column;
}

static void
plan_layout(CedTable *table)
{
	CedLayout *layout = &table->layout;

	Assert(table->options.chunk_rows % CED_PAGE_ROWS == 0);
	layout->chunk_pages = table->options.chunk_rows / CED_PAGE_ROWS;
	layout->packing = table->options.compression == CED_COMPRESSION_TIGHT ? CED_TIGHT : CED_QUICK;
	layout->time_column = find_time_column(table);
	layout->series_columns = palloc(list_length(table->options.series_columns) * sizeof(uint32));
	foreach_ptr(char, name, table->options.series_columns)
	{
		int column = column_named(table, name, "series_columns");

		if (column == layout->time_column)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"series_columns\" names the time column \"%s\"", name),
					errhint("List only the columns that identify a device."));
		layout->series_columns[layout->nseries_columns++] = column;
	}
}

static int
find_path_column(const CedTable *table)
{
	int column = column_named(table, table->options.path_column, "path_column");

	if (table->columns[column].codec.type != TEXTOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" in option \"path_column\" must have type text",
					   table->options.path_column));
	return column;
}

CedTable *
ced_table_describe(Relation rel)
{
	CedTable *table = palloc0(sizeof(CedTable));
	ForeignTable *foreign = GetForeignTable(RelationGetRelid(rel));
	TupleDesc desc = RelationGetDescr(rel);

	ced_extension_check();
	table->rel = rel;
	table->relid = RelationGetRelid(rel);
	table->server = foreign->serverid;
	table->options = ced_table_parse_options(foreign->options);
	table->columns = palloc0(desc->natts * sizeof(CedTableColumn));
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
		{
			CedTableColumn *column = &table->columns[table->ncolumns++];

			column->attnum = (AttrNumber) (i + 1);
			ced_codec_init(&column->codec, TupleDescAttr(desc, i)->atttypid,
						   TupleDescAttr(desc, i)->atttypmod);
		}
	plan_layout(table);
	table->path_column = table->options.path_column != NULL ? find_path_column(table) : -1;
	return table;
}

CedTable *
ced_table_open(Oid relid, LOCKMODE lockmode)
{
	Relation rel = try_table_open(relid, lockmode);

	return rel != NULL ? ced_table_describe(rel) : NULL;
}

CedTable *
ced_table_open_to_watch(Oid relid)
{
	return ced_is_our_table(relid) && ced_may_watch_table(relid)
			   ? ced_table_open(relid, AccessShareLock)
			   : NULL;
}

void
ced_table_close(CedTable *table)
{
	table_close(table->rel, NoLock);
}

static void
check_owner(Oid relid)
{
	if (!ced_owns_relation(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));
}

List *
ced_owned_tables(Oid relid, LOCKMODE lockmode)
{
	List *tables = NIL;
	Relation rel;

	check_owner(relid);
	rel = table_open(relid, lockmode);
	foreach_oid(member, find_all_inheritors(relid, lockmode, NULL))
		if (ced_is_our_table(member))
		{
			check_owner(member);
			tables = lappend_oid(tables, member);
		}
	if (tables == NIL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a ced_fdw table", RelationGetRelationName(rel)));
	table_close(rel, NoLock);
	return tables;
}

void
ced_table_changed(const CedTable *table)
{
	if (table->options.sync == CED_SYNC_ARCHIVE)
		ced_background_request_at_end(CED_TASK_ARCHIVE);
}

void
ced_table_check_own_rows(const CedTable *table)
{
	if (table->options.paths != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("fleet table \"%s\" is read-only", RelationGetRelationName(table->rel)),
				errhint("Change the rows on their gateway."));
}

char *
ced_table_default_path(Relation rel, const char *cluster)
{
	return psprintf("root.%s.%s.%s.%s",
					cluster[0] != '\0' ? cluster : psprintf(UINT64_FORMAT, GetSystemIdentifier()),
					get_database_name(MyDatabaseId), get_namespace_name(RelationGetNamespace(rel)),
					RelationGetRelationName(rel));
}

const char *
ced_table_path(const CedTable *table)
{
	if (table->options.path != NULL)
		return table->options.path;
	return ced_table_default_path(table->rel, cluster_name);
}
