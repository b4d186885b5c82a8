/*
 * codec.c
 *		The stored form of each type.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "tsearch/ts_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "access/htup_details.h"
#include "funcapi.h"
#include "libpq/pqformat.h"
#include "utils/array.h"
#include "utils/multirangetypes.h"
#include "utils/rangetypes.h"
#include "utils/typcache.h"

#include "compat.h"
#include "values/codec.h"

static struct CedNested *nested_create(const CedCodec *codec); /* may return NULL */
static bytea *nested_send(CedCodec *codec, Datum datum);
static Datum nested_receive(CedCodec *codec, StringInfo in);

static Oid
stored_base_type(Oid base_type)
{
	if (base_type == VARCHAROID)
		return TEXTOID;
	return base_type < FirstGenbkiObjectId ? base_type : InvalidOid;
}

Oid
ced_stored_type(Oid type)
{
	return stored_base_type(type < FirstGenbkiObjectId ? type : getBaseType(type));
}

void
ced_codec_init(CedCodec *codec, Oid type, int32 typmod)
{
	if (type >= FirstGenbkiObjectId)
		type = getBaseTypeAndTypmod(type, &typmod);
	*codec = (CedCodec){.base_type = type,
						.typmod = typmod,
						.scale = ced_decimal_scale(type, typmod),
						.encoding = -1,
						.context = CurrentMemoryContext};
	codec->type = codec->scale >= 0 ? INT8OID : stored_base_type(type);
	codec->kind = ced_type_kind(codec->type);
}

bool
ced_codec_adopt(CedCodec *codec, Oid stored_type, int scale)
{
	if (codec->base_type != NUMERICOID)
		return ced_type_fits(stored_type, codec->type) && scale < 0;
	if (stored_type != NUMERICOID && scale < 0)
		return false;
	codec->type = stored_type;
	codec->kind = ced_type_kind(stored_type);
	codec->scale = scale;
	return true;
}

/* Not through the type cache, which would wait for a lock on the table of a row type. */
static bool
fields_involve(Oid type, bool (*test)(Oid type, void *arg), void *arg)
{
	Oid relid = get_typ_typrelid(type);

	for (AttrNumber attnum = 1;
		 SearchSysCacheExists2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(attnum)); attnum++)
	{
		Oid field = get_atttype(relid, attnum);

		if (OidIsValid(field) && ced_type_involves(field, test, arg))
			return true;
	}
	return false;
}

bool
ced_type_involves(Oid type, bool (*test)(Oid type, void *arg), void *arg)
{
	check_stack_depth();
	if (test(type, arg))
		return true;
	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return ced_type_involves(
				GetSysCacheOid1(TYPEOID, Anum_pg_type_typbasetype, ObjectIdGetDatum(type)), test,
				arg);
		case TYPTYPE_RANGE:
			return ced_type_involves(get_range_subtype(type), test, arg);
		case TYPTYPE_MULTIRANGE:
			return ced_type_involves(get_multirange_range(type), test, arg);
		case TYPTYPE_COMPOSITE:
			return fields_involve(type, test, arg);
		default:
			return type_is_array(type) && ced_type_involves(get_element_type(type), test, arg);
	}
}

static bool
is_unstorable(Oid type, void *arg)
{
	/* These are sent as OIDs, which name other objects after a restore. */
	static const Oid aliases[] = {REGPROCOID,	REGPROCEDUREOID, REGOPEROID,	  REGOPERATOROID,
								  REGCLASSOID,	REGCOLLATIONOID, REGTYPEOID,	  REGROLEOID,
								  REGCONFIGOID, REGNAMESPACEOID, REGDICTIONARYOID};
	Datum key = ObjectIdGetDatum(type);

	for (size_t i = 0; i < lengthof(aliases); i++)
		if (type == aliases[i])
			return true;
	return !OidIsValid(GetSysCacheOid1(TYPEOID, Anum_pg_type_typsend, key)) ||
		   !OidIsValid(GetSysCacheOid1(TYPEOID, Anum_pg_type_typreceive, key));
}

void
ced_type_check_storable(Oid type, const char *column)
{
	if (ced_type_involves(type, is_unstorable, NULL))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("ced_fdw cannot store column \"%s\" of type %s", column, format_type_be(type)),
			errdetail("The type has no binary form that survives a dump and restore."),
			errhint("Store the values as text."));
}

/* Send and receive functions convert text to and from client_encoding, so pin that. */
static Datum
call_in_encoding(CedCodec *codec, Datum (*call)(CedCodec *, Datum), Datum argument)
{
	int wanted = codec->encoding >= 0 ? codec->encoding : GetDatabaseEncoding();
	int client = pg_get_client_encoding();
	volatile Datum result = 0;

	if (client == wanted)
		return call(codec, argument);
	if (PrepareClientEncoding(wanted) != 0 || SetClientEncoding(wanted) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("conversion between %s and %s is not supported", pg_encoding_to_char(wanted),
					   GetDatabaseEncodingName()));
	PG_TRY();
	{
		result = call(codec, argument);
	}
	PG_FINALLY();
	{
		(void) SetClientEncoding(client);
	}
	PG_END_TRY();
	return result;
}

/* An xml value is text inside, and its own send function would rewrite its declaration. */
static Oid
sent_as(const CedCodec *codec)
{
	return codec->base_type == XMLOID ? TEXTOID : codec->base_type;
}

/*
 * Functions can make values that their type's receive function refuses, such as a circle
 * with a negative radius.  The common types listed here have no such values.
 */
static bool
may_refuse_own_values(Oid type, void *arg)
{
	static const Oid exact[] = {BOOLOID,	INT2OID,  INT4OID,	INT8OID,	FLOAT4OID,	 FLOAT8OID,
								NUMERICOID, TEXTOID,  BYTEAOID, VARCHAROID, BPCHAROID,	 UUIDOID,
								JSONOID,	JSONBOID, INETOID,	MACADDROID, INTERVALOID, POINTOID};

	for (size_t i = 0; i < lengthof(exact); i++)
		if (type == exact[i])
			return false;
	return get_typtype(type) == TYPTYPE_BASE && !type_is_array(type);
}

static bool
is_nested(CedCodec *codec)
{
	if (!codec->examined)
	{
		codec->nested = nested_create(codec);
		codec->reads_back = ced_type_involves(sent_as(codec), may_refuse_own_values, NULL);
	}
	codec->examined = true;
	return codec->nested != NULL;
}

static void
describe_reading_back(void *codec)
{
	errcontext("checking that a ced_fdw table could read this value of type %s again",
			   format_type_be(((CedCodec *) codec)->base_type));
}

/* Once stored, a value that cannot be received would fail every query of its column. */
static void
read_back(CedCodec *codec, const bytea *bytes)
{
	ErrorContextCallback callback = {error_context_stack, describe_reading_back, codec};

	error_context_stack = &callback;
	(void) ced_bytes_datum(codec, VARDATA(bytes), VARSIZE(bytes) - VARHDRSZ);
	error_context_stack = callback.previous;
}

static Datum
call_send(CedCodec *codec, Datum value)
{
	bytea *bytes;

	if (is_nested(codec))
		return PointerGetDatum(nested_send(codec, value));
	if (!OidIsValid(codec->send.fn_oid))
	{
		Oid function;
		bool is_varlena;

		getTypeBinaryOutputInfo(sent_as(codec), &function, &is_varlena);
		fmgr_info_cxt(function, &codec->send, codec->context);
	}
	bytes = SendFunctionCall(&codec->send, value);
	if (codec->reads_back)
		read_back(codec, bytes);
	return PointerGetDatum(bytes);
}

static Datum
call_receive(CedCodec *codec, Datum buffer)
{
	if (is_nested(codec))
		return nested_receive(codec, (StringInfo) DatumGetPointer(buffer));
	if (!OidIsValid(codec->receive.fn_oid))
	{
		Oid function;

		getTypeBinaryInputInfo(sent_as(codec), &function, &codec->io_parameter);
		fmgr_info_cxt(function, &codec->receive, codec->context);
	}
	return ReceiveFunctionCall(&codec->receive, (StringInfo) DatumGetPointer(buffer),
							   codec->io_parameter, -1);
}

bytea *
ced_datum_bytes(CedCodec *codec, Datum datum)
{
	if (codec->type == TEXTOID || codec->type == BYTEAOID)
		return DatumGetByteaPP(datum);
	return (bytea *) DatumGetPointer(call_in_encoding(codec, call_send, datum));
}

Datum
ced_bytes_datum(CedCodec *codec, const char *bytes, size_t length)
{
	/* Receive functions expect a terminator, and may write to their input. */
	StringInfoData buffer = {.len = (int) length, .maxlen = (int) length + 1};

	if (codec->type == BYTEAOID || (codec->type == TEXTOID && codec->encoding < 0))
		return PointerGetDatum(cstring_to_text_with_len(bytes, (int) length));

	/* Some releases send an empty tsquery, but refuse to receive it. */
	if (codec->type == TSQUERYOID && length == sizeof(int32))
	{
		TSQuery empty = palloc0(HDRSIZETQ);

		SET_VARSIZE(empty, HDRSIZETQ);
		return PointerGetDatum(empty);
	}

	/* Likewise an empty vector, which is a header of five words. */
	if (codec->type == INT2VECTOROID && length == 5 * sizeof(int32))
		return PointerGetDatum(buildint2vector(NULL, 0));
	if (codec->type == OIDVECTOROID && length == 5 * sizeof(int32))
		return PointerGetDatum(buildoidvector(NULL, 0));
	if (codec->renaming != NULL && codec->renaming->type == codec->base_type &&
		ced_bytes_compare(bytes, length, codec->renaming->from, strlen(codec->renaming->from)) == 0)
		return DirectFunctionCall2(enum_in, CStringGetDatum(codec->renaming->to),
								   ObjectIdGetDatum(codec->base_type));
	buffer.data = palloc(length + 1);
	memcpy(buffer.data, bytes, length);
	buffer.data[length] = '\0';
	return call_in_encoding(codec, call_receive, PointerGetDatum(&buffer));
}

/*
 * Arrays, rows and ranges whose parts core's functions would not bring back as they were.
 *
 * The bytes are those of core's send functions.  But each part goes through a codec of
 * ours, as a column does: that keeps an xml declaration, and does not ask a domain's
 * checks again about a value that they once let in.
 */

typedef struct CedNested
{
	char typtype;	 /* TYPTYPE_BASE for an array */
	CedCodec *parts; /* one for each field of a row; otherwise one */
	TupleDesc fields;
	TypeCacheEntry *element; /* of an array; for the kinds of range, the range type */
} CedNested;

static bool
needs_own_codec(Oid type, void *renaming)
{
	return type == XMLOID || type == TSQUERYOID || type == INT2VECTOROID || type == OIDVECTOROID ||
		   get_typtype(type) == TYPTYPE_DOMAIN ||
		   (renaming != NULL && type == ((CedRenaming *) renaming)->type);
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

static CedNested *
nested_create(const CedCodec *codec)
{
	Oid type = codec->base_type;
	MemoryContext caller;
	CedNested *nested;

	if (needs_own_codec(type, codec->renaming) ||
		!ced_type_involves(type, needs_own_codec, codec->renaming))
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
	codec->nested->parts[part].renaming = codec->renaming;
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

static bytea *
nested_send(CedCodec *codec, Datum datum)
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

static Datum
nested_receive(CedCodec *codec, StringInfo in)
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
