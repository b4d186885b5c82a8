/*
 * table.h
 *		A ced_fdw table's columns and options.
 */
#ifndef CED_TABLE_H
#define CED_TABLE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/lockdefs.h"
#include "utils/rel.h"

#include "format/segment.h"
#include "values/codec.h"

typedef enum CedSyncMode
{
	CED_SYNC_HOT,
	CED_SYNC_ALL,
	CED_SYNC_OFF,
	CED_SYNC_ARCHIVE
} CedSyncMode;

/* What becomes of a row whose series and time another row has */
typedef enum CedDuplicates
{
	CED_DUPLICATES_KEEP, /* the table has no key */
	CED_DUPLICATES_ERROR,
	CED_DUPLICATES_IGNORE,
	CED_DUPLICATES_REPLACE
} CedDuplicates;

typedef enum CedCompression
{
	CED_COMPRESSION_AUTO, /* quick, unless ced.compact() finds the table small */
	CED_COMPRESSION_QUICK,
	CED_COMPRESSION_TIGHT
} CedCompression;

typedef struct CedTableOptions
{
	char *time_column; /* NULL for the default */
	List *series_columns;
	char *path;
	Interval *retention;
	int64 ticks_per_second; /* of an integer time; 0 if unknown */
	int64 max_size;			/* 0 for none */
	Interval *keep_local;
	char *paths; /* makes it a fleet table */
	char *path_column;
	TimestampTz as_of; /* DT_NOEND for the present */
	CedSyncMode sync;
	CedDuplicates duplicates;
	int chunk_rows;
	CedCompression compression;
} CedTableOptions;

typedef struct CedTableColumn
{
	AttrNumber attnum;
	CedCodec codec;
	Ced__Value *fill; /* see ced_fill_load() */
} CedTableColumn;

typedef struct CedTable
{
	Relation rel;
	Oid relid;
	Oid server;
	CedTableOptions options;
	CedLayout layout; /* of new segments; its numbers index "columns" */
	int path_column;  /* of a fleet table, or -1 */
	bool fills_loaded;
	int ncolumns;
	CedTableColumn *columns; /* without dropped ones */

	/* Set by whoever has opened it */
	bool copies_rows;		   /* so its new segments get no stamp; see stamp.h */
	struct CedWriter *yielder; /* is passed to "yield" before each wait for cold rows */
	void (*yield)(struct CedWriter *writer);
	struct CedSpool *spool; /* for the cold segments that are opened meanwhile */
} CedTable;

/* Raises an error for a name or a value that is wrong whatever the columns are. */
extern CedTableOptions ced_table_parse_options(List *options);
/* Raises an error unless each "*" is a whole level. */
extern void ced_path_check_pattern(const char *pattern);
extern bool ced_path_matches(const char *pattern, const char *path);

extern int64 ced_option_size(DefElem *option);

/* NULL if it is not set. */
extern DefElem *ced_option_find(List *options, const char *name);

/* The value of a server's option "path", or NULL. */
extern char *ced_server_path(Oid server);

/* Raises an error for a wrong value of a server's "path" or "sync". */
extern void ced_server_check_default(DefElem *option);

/* The value of a server's option "max_size", or 0. */
extern int64 ced_server_max_size(Oid server);
extern void ced_option_unknown(const char *name, const char *valid) __attribute__((noreturn));

extern bool ced_is_our_server(Oid server);
extern bool ced_is_our_table(Oid relid);

/* The OIDs of this database's ced_fdw tables, unlocked. */
extern List *ced_all_tables(void);

/* Lives in the current context, and is valid while "rel" stays open. */
extern CedTable *ced_table_describe(Relation rel);

/* NULL if the table has been dropped. */
extern CedTable *ced_table_open(Oid relid, LOCKMODE lockmode);

/* For the views, which ask about every table: NULL also if the user may not see this one. */
extern CedTable *ced_table_open_to_watch(Oid relid);
extern void ced_table_close(CedTable *table);

/*
 * For SQL functions: the OIDs of a table, or of the ced_fdw tables below a
 * partitioned or parent table, locked, after checking that the user owns them.
 */
extern List *ced_owned_tables(Oid relid, LOCKMODE lockmode);

/* The index in table->columns, or -1. */
extern int ced_table_find_column(const CedTable *table, AttrNumber attnum);
extern const char *ced_table_column_name(const CedTable *table, int column);

/* Call when its rows, its segments or its definition change. */
extern void ced_table_changed(const CedTable *table);

/* Raises an error for a fleet table. */
extern void ced_table_check_own_rows(const CedTable *table);

/* Only a table that is not archived can lack option "path", and then gets a mere label. */
extern const char *ced_table_path(const CedTable *table);

/* With "" for "cluster", the system identifier stands in. */
extern char *ced_table_default_path(Relation rel, const char *cluster);

/* The time column if no option names one: the first timestamp, or else the first date, or 0. */
extern AttrNumber ced_table_default_time(Relation rel);

static inline bool
ced_is_time_type(Oid type)
{
	return type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID || type == INT8OID ||
		   type == INT4OID;
}

static inline const CedTableColumn *
ced_table_time_column(const CedTable *table)
{
	return &table->columns[table->layout.time_column];
}

#endif
