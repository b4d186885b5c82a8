/*
 * values_nested.c
 *		Arrays, rows and ranges whose parts core's functions would not bring back as they were.
 *
 * The bytes are those of core's send functions.  But each part goes through a codec of
 * ours, as a column does: that keeps an xml declaration, and does not ask a domain's
 * checks again about a value that they once let in.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"
#include "utils/rangetypes.h"
#include "utils/typcache.h"

#include "compat.h"
#include "store/values.h"

typedef struct CedNested
{
	char typtype;	 /* TYPTYPE_BASE for an array */
	CedCodec *parts; /* one for each field of a row; otherwise one */
	TupleDesc fields;
	TypeCacheEntry *element; /* of an array; for the kinds of range, the range type */
} CedNested;

static bool
needs_own_codec(Oid type, void *arg)
{
	return type == XMLOID || type == TSQUERYOID || type == INT2VECTOROID || type == OIDVECTOROID ||
		   get_typtype(type) == TYPTYPE_DOMAIN;
}

static void
describe_parts(CedNested *nested, Oid type)
{
	Oid part;

	if (nested->typtype == TYPTYPE_COMPOSITE)
	{
		nested->fields = lookup_rowtype_tupdesc_copy(type, -1);
		nested->parts = palloc0(nested->fields->natts * sizeof(CedCodec));
		for (int i = 0; i < nested->fields->natts; i++)
			if (!TupleDescAttr(nested->fields, i)->attisdropped)
				ced_codec_init(&nested->parts[i], TupleDescAttr(nested->fields, i)->atttypid, -1);
		return;
	}
	if (nested->typtype == TYPTYPE_RANGE)
		part = get_range_subtype(type);
	else
		part = nested->typtype == TYPTYPE_MULTIRANGE ? get_multirange_range(type)
													 : get_element_type(type);
	nested->element =
		lookup_type_cache(nested->typtype == TYPTYPE_RANGE ? type : part, TYPECACHE_RANGE_INFO);
	nested->parts = palloc(sizeof(CedCodec));
	ced_codec_init(nested->parts, part, -1);
}

CedNested *
ced_nested_create(const CedCodec *codec)
{
	Oid type = codec->base_type;
	MemoryContext caller;
	CedNested *nested;

	if (needs_own_codec(type, NULL) || !ced_type_involves(type, needs_own_codec, NULL))
		return NULL;
	caller = MemoryContextSwitchTo(codec->context);
	nested = palloc0(sizeof(CedNested));
	nested->typtype = get_typtype(type);
	describe_parts(nested, type);
	MemoryContextSwitchTo(caller);
	return nested;
}

static CedCodec *
part_codec(const CedCodec *codec, int part)
{
	check_stack_depth();
	codec->nested->parts[part].encoding = codec->encoding;
	return &codec->nested->parts[part];
}

/* A part is its length, or -1 for NULL, and then its bytes. */
static void
send_part(StringInfo out, CedCodec *codec, Datum value, bool isnull)
{
	const bytea *bytes = isnull ? NULL : ced_datum_bytes(codec, value);

	pq_sendint32(out, isnull ? (uint32) -1 : VARSIZE_ANY_EXHDR(bytes));
	if (!isnull)
		pq_sendbytes(out, VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes));
}

static void
check_bytes(bool valid)
{
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("a stored array, row or range does not fit its type"));
}

/* Without "isnull", the part must have a value. */
static Datum
receive_part(StringInfo in, CedCodec *codec, bool *isnull)
{
	int length = (int) pq_getmsgint(in, sizeof(int32));
	const char *bytes;

	if (isnull != NULL)
		*isnull = length == -1;
	if (isnull != NULL && *isnull)
		return 0;
	bytes = pq_getmsgbytes(in, length);
	if (ced_codec_is_plain_text(codec))
		pg_verifymbstr(bytes, length, false);
	return ced_bytes_datum(codec, bytes, length);
}

/* Only built-in types have the same OID everywhere. */
static void
receive_type(StringInfo in, Oid expected)
{
	Oid stored = pq_getmsgint(in, sizeof(Oid));

	check_bytes(stored == expected || stored >= FirstGenbkiObjectId ||
				expected >= FirstGenbkiObjectId);
}

static void
send_array(StringInfo out, const CedCodec *codec, ArrayType *array)
{
	ArrayIterator elements = array_create_iterator(array, 0, NULL);
	Datum value;
	bool isnull;

	pq_sendint32(out, ARR_NDIM(array));
	pq_sendint32(out, ARR_HASNULL(array));
	pq_sendint32(out, ARR_ELEMTYPE(array));
	for (int i = 0; i < ARR_NDIM(array); i++)
	{
		pq_sendint32(out, ARR_DIMS(array)[i]);
		pq_sendint32(out, ARR_LBOUND(array)[i]);
	}
	while (array_iterate(elements, &value, &isnull))
		send_part(out, part_codec(codec, 0), value, isnull);
	array_free_iterator(elements);
}

static Datum
receive_array(StringInfo in, const CedCodec *codec)
{
	const TypeCacheEntry *element = codec->nested->element;
	int ndims = (int) pq_getmsgint(in, sizeof(int32));
	int dims[MAXDIM];
	int lower_bounds[MAXDIM];
	int count;
	Datum *values;
	bool *nulls;

	check_bytes(ndims >= 0 && ndims <= MAXDIM);
	(void) pq_getmsgint(in, sizeof(int32)); /* whether it has NULLs */
	receive_type(in, element->type_id);
	for (int i = 0; i < ndims; i++)
	{
		dims[i] = (int) pq_getmsgint(in, sizeof(int32));
		lower_bounds[i] = (int) pq_getmsgint(in, sizeof(int32));
	}
	count = ArrayGetNItems(ndims, dims);
	check_bytes(count <= in->len - in->cursor);
	values = palloc(count * sizeof(Datum));
	nulls = palloc(count * sizeof(bool));
	for (int i = 0; i < count; i++)
		values[i] = receive_part(in, part_codec(codec, 0), &nulls[i]);
	return PointerGetDatum(construct_md_array(values, nulls, ndims, dims, lower_bounds,
											  element->type_id, element->typlen, element->typbyval,
											  element->typalign));
}

static uint32
count_fields(TupleDesc fields)
{
	uint32 count = 0;

	for (int i = 0; i < fields->natts; i++)
		count += !TupleDescAttr(fields, i)->attisdropped;
	return count;
}

static void
send_row(StringInfo out, const CedCodec *codec, HeapTupleHeader row)
{
	TupleDesc fields = codec->nested->fields;
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
	Datum *values = palloc(fields->natts * sizeof(Datum));
	bool *nulls = palloc(fields->natts * sizeof(bool));

	heap_deform_tuple(&tuple, fields, values, nulls);
	pq_sendint32(out, count_fields(fields));
	for (int i = 0; i < fields->natts; i++)
		if (!TupleDescAttr(fields, i)->attisdropped)
		{
			pq_sendint32(out, TupleDescAttr(fields, i)->atttypid);
			send_part(out, part_codec(codec, i), values[i], nulls[i]);
		}
}

static Datum
receive_row(StringInfo in, const CedCodec *codec)
{
	TupleDesc fields = codec->nested->fields;
	Datum *values = palloc0(fields->natts * sizeof(Datum));
	bool *nulls = palloc(fields->natts * sizeof(bool));

	check_bytes(pq_getmsgint(in, sizeof(int32)) == count_fields(fields));
	for (int i = 0; i < fields->natts; i++)
	{
		nulls[i] = true;
		if (TupleDescAttr(fields, i)->attisdropped)
			continue;
		receive_type(in, TupleDescAttr(fields, i)->atttypid);
		values[i] = receive_part(in, part_codec(codec, i), &nulls[i]);
	}
	return HeapTupleGetDatum(heap_form_tuple(fields, values, nulls));
}

static void
send_range(StringInfo out, const CedCodec *codec, const RangeType *range)
{
	RangeBound lower;
	RangeBound upper;
	bool empty;

	range_deserialize(codec->nested->element, range, &lower, &upper, &empty);
	pq_sendbyte(out, range_get_flags(range));
	if (!empty && !lower.infinite)
		send_part(out, part_codec(codec, 0), lower.val, false);
	if (!empty && !upper.infinite)
		send_part(out, part_codec(codec, 0), upper.val, false);
}

static Datum
receive_range(StringInfo in, const CedCodec *codec)
{
	int flags = pq_getmsgbyte(in);
	bool empty = (flags & RANGE_EMPTY) != 0;
	RangeBound lower = {.infinite = (flags & RANGE_LB_INF) != 0,
						.inclusive = (flags & RANGE_LB_INC) != 0,
						.lower = true};
	RangeBound upper = {.infinite = (flags & RANGE_UB_INF) != 0,
						.inclusive = (flags & RANGE_UB_INC) != 0};

	if (!empty && !lower.infinite)
		lower.val = receive_part(in, part_codec(codec, 0), NULL);
	if (!empty && !upper.infinite)
		upper.val = receive_part(in, part_codec(codec, 0), NULL);
	return RangeTypePGetDatum(ced_make_range(codec->nested->element, &lower, &upper, empty));
}

static void
send_multirange(StringInfo out, const CedCodec *codec, const MultirangeType *multirange)
{
	pq_sendint32(out, multirange->rangeCount);
	for (uint32 i = 0; i < multirange->rangeCount; i++)
		send_part(
			out, part_codec(codec, 0),
			RangeTypePGetDatum(multirange_get_range(codec->nested->element, multirange, (int) i)),
			false);
}

static Datum
receive_multirange(StringInfo in, const CedCodec *codec)
{
	int count = (int) pq_getmsgint(in, sizeof(int32));
	RangeType **ranges;

	check_bytes(count >= 0 && count <= in->len - in->cursor);
	ranges = palloc(count * sizeof(RangeType *));
	for (int i = 0; i < count; i++)
		ranges[i] = DatumGetRangeTypeP(receive_part(in, part_codec(codec, 0), NULL));
	return MultirangeTypePGetDatum(
		make_multirange(codec->base_type, codec->nested->element, count, ranges));
}

bytea *
ced_nested_send(CedCodec *codec, Datum datum)
{
	StringInfoData out;

	pq_begintypsend(&out);
	switch (codec->nested->typtype)
	{
		case TYPTYPE_COMPOSITE:
			send_row(&out, codec, DatumGetHeapTupleHeader(datum));
			break;
		case TYPTYPE_RANGE:
			send_range(&out, codec, DatumGetRangeTypeP(datum));
			break;
		case TYPTYPE_MULTIRANGE:
			send_multirange(&out, codec, DatumGetMultirangeTypeP(datum));
			break;
		default:
			send_array(&out, codec, DatumGetArrayTypeP(datum));
	}
	return pq_endtypsend(&out);
}

Datum
ced_nested_receive(CedCodec *codec, StringInfo in)
{
	switch (codec->nested->typtype)
	{
		case TYPTYPE_COMPOSITE:
			return receive_row(in, codec);
		case TYPTYPE_RANGE:
			return receive_range(in, codec);
		case TYPTYPE_MULTIRANGE:
			return receive_multirange(in, codec);
		default:
			return receive_array(in, codec);
	}
}
