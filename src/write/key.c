/*
 * key.c
 *		Spells a series as bytes, and a key for people.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "write/key.h"

/* From 0, the series columns and then the time. */
static int
key_column(const CedTable *table, int i)
{
	return i < table->layout.nseries_columns ? (int) table->layout.series_columns[i]
											 : table->layout.time_column;
}

/* A value is its length plus 1, or 0 for NULL, and then its bytes. */
static void
append_value(StringInfo series, const void *bytes, size_t length)
{
	uint32 head = bytes != NULL ? length + 1 : 0;

	CED_APPEND(series, head);
	if (bytes != NULL)
		appendBinaryStringInfo(series, bytes, (int) length);
}

void
ced_key_of_slot(CedTable *table, const TupleTableSlot *slot, CedKey *key)
{
	resetStringInfo(&key->series);
	for (int i = 0; i < table->layout.nseries_columns; i++)
	{
		CedTableColumn *column = &table->columns[key_column(table, i)];
		Datum value = slot->tts_values[column->attnum - 1];
		const bytea *bytes;

		if (slot->tts_isnull[column->attnum - 1])
			append_value(&key->series, NULL, 0);
		else if (column->codec.kind != CED_BYTES)
			append_value(&key->series, &(int64){ced_codec_number(&column->codec, value)},
						 sizeof(int64));
		else
		{
			bytes = ced_datum_bytes(&column->codec, value);
			append_value(&key->series, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
		}
	}
	key->time = DatumGetInt64(slot->tts_values[ced_table_time_column(table)->attnum - 1]);
}

void
ced_series_of_vectors(const CedTable *table, CedVector **vectors, int row, StringInfo series)
{
	resetStringInfo(series);
	for (int i = 0; i < table->layout.nseries_columns; i++)
	{
		const CedVector *vector = vectors[i];

		if (ced_vector_isnull(vector, row))
			append_value(series, NULL, 0);
		else if (vector->kind != CED_BYTES)
			append_value(series, &(int64){ced_vector_number(vector, row)}, sizeof(int64));
		else
			append_value(series, VARDATA(ced_vector_entry(vector, row)),
						 ced_entry_length(ced_vector_entry(vector, row)));
	}
}

Bitmapset *
ced_key_columns(const CedTable *table)
{
	Bitmapset *attnums = NULL;

	for (int i = 0; i <= table->layout.nseries_columns; i++)
		attnums = bms_add_member(attnums, table->columns[key_column(table, i)].attnum);
	return attnums;
}

char *
ced_key_names(const CedTable *table)
{
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i <= table->layout.nseries_columns; i++)
		appendStringInfo(&names, "%s%s", i > 0 ? ", " : "",
						 quote_identifier(ced_table_column_name(table, key_column(table, i))));
	return names.data;
}

/*
 * B-trees ask the same, to know whether they may keep one copy of equal keys.  But
 * they cannot tell whether a bpchar has a length, which makes its padding uniform.
 */
static bool
is_equal_by_bytes(const FormData_pg_attribute *attribute)
{
	int32 typmod = attribute->atttypmod;
	Oid base = getBaseTypeAndTypmod(attribute->atttypid, &typmod);
	Oid type = base == BPCHAROID ? TEXTOID : base;
	const TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY);
	Oid test = get_opfamily_proc(entry->btree_opf, entry->btree_opintype, entry->btree_opintype,
								 BTEQUALIMAGE_PROC);

	return (base != BPCHAROID || typmod >= 0) && OidIsValid(test) &&
		   DatumGetBool(OidFunctionCall1Coll(test, attribute->attcollation,
											 ObjectIdGetDatum(entry->btree_opintype)));
}

void
ced_key_check_types(const CedTable *table)
{
	for (int i = 0; i < table->layout.nseries_columns; i++)
	{
		const CedTableColumn *column = &table->columns[key_column(table, i)];

		if (column->codec.scale < 0 &&
			!is_equal_by_bytes(TupleDescAttr(RelationGetDescr(table->rel), column->attnum - 1)))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("column \"%s\" cannot be part of the key of table \"%s\"",
					   ced_table_column_name(table, key_column(table, i)),
					   RelationGetRelationName(table->rel)),
				errdetail("Values of its type or collation can be equal without being the same."),
				errhint("Identify a series by integers, text, uuids, enums or numeric(p, s)."));
	}
}

char *
ced_key_values(const CedTable *table, const TupleTableSlot *slot)
{
	StringInfoData values;

	if (pg_class_aclcheck(table->relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		return NULL;
	initStringInfo(&values);
	for (int i = 0; i <= table->layout.nseries_columns; i++)
	{
		const CedTableColumn *column = &table->columns[key_column(table, i)];
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(column->codec.base_type, &output, &is_varlena);
		appendStringInfo(&values, "%s%s", i > 0 ? ", " : "",
						 slot->tts_isnull[column->attnum - 1]
							 ? "null"
							 : OidOutputFunctionCall(output, slot->tts_values[column->attnum - 1]));
	}
	return values.data;
}

void
ced_key_report_duplicate(const CedTable *table, const TupleTableSlot *slot, const char *hint)
{
	const char *values = ced_key_values(table, slot);

	ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
			errmsg("duplicate key value violates the key of table \"%s\"",
				   RelationGetRelationName(table->rel)),
			values != NULL
				? errdetail("Key (%s)=(%s) already exists.", ced_key_names(table), values)
				: 0,
			hint != NULL ? errhint("%s", hint) : 0, errtable(table->rel));
}
