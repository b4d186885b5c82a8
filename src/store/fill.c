/*
 * fill.c
 *		Reads and writes ced.fill.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "server/catalog.h"
#include "store/fill.h"

/* Positions of the columns; see the extension's SQL script. */
enum
{
	FILL_RELID,
	FILL_ATTNUM,
	FILL_VALUE
};

/* A numeric is kept in its send format, whichever way its column is stored. */
static Ced__Value *
fill_from_bytes(const CedCodec *codec, const bytea *bytes)
{
	Ced__Value *fill = ced_message_new(&ced__value__descriptor);
	CedCursor in = {VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), "the default of an added column"};

	if (codec->scale >= 0)
		fill->number = ced_decimal_parse(in, codec->scale);
	else if (codec->kind == CED_BYTES)
		fill->data = (ProtobufCBinaryData){in.left, memcpy(palloc(in.left), in.next, in.left)};
	else
		CED_READ(&in, fill->number);
	return fill;
}

/* Fills belong to the table's definition, so like it they are read as they are now. */
void
ced_fill_load(CedTable *table)
{
	MemoryContext caller;

	if (table->fills_loaded)
		return;
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(table));
	ced_foreach_catalog_row(scan, "fill", AccessShareLock, SnapshotSelf, table->relid, 0, NULL)
	{
		int column = ced_table_find_column(table, DatumGetInt16(scan.values[FILL_ATTNUM]));

		if (column >= 0)
			table->columns[column].fill = fill_from_bytes(&table->columns[column].codec,
														  DatumGetByteaPP(scan.values[FILL_VALUE]));
	}
	table->fills_loaded = true;
	MemoryContextSwitchTo(caller);
}

void
ced_fill_add_bytes(Oid relid, AttrNumber attnum, const bytea *bytes)
{
	ced_catalog_insert(
		"fill", (Datum[]){ObjectIdGetDatum(relid), Int16GetDatum(attnum), PointerGetDatum(bytes)},
		NULL, GetCurrentCommandId(true));
}

void
ced_fill_add(CedTable *table, int column, Datum value)
{
	CedCodec *codec = &table->columns[column].codec;
	int64 number = ced_datum_number(codec->type, value);

	Assert(column >= 0 && column < table->ncolumns);
	ced_fill_add_bytes(table->relid, table->columns[column].attnum,
					   codec->kind == CED_BYTES || codec->scale >= 0
						   ? ced_datum_bytes(codec, value)
						   : cstring_to_text_with_len((char *) &number, sizeof(number)));
	table->fills_loaded = false;
}

void
ced_fill_remove(Oid relid, AttrNumber attnum)
{
	ced_foreach_catalog_row(scan, "fill", RowExclusiveLock, SnapshotSelf, relid, 0, NULL)
		if (DatumGetInt16(scan.values[FILL_ATTNUM]) == attnum)
			ced_catalog_delete(&scan, GetCurrentCommandId(true));
}
