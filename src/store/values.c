/*
 * values.c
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

#include "store/values.h"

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

Datum
ced_codec_fit(const CedCodec *codec, Datum datum)
{
	if (codec->base_type != NUMERICOID)
		return datum;
	return DirectFunctionCall2(numeric, datum, Int32GetDatum(codec->typmod));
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
		codec->nested = ced_nested_create(codec);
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
		return PointerGetDatum(ced_nested_send(codec, value));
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
		return ced_nested_receive(codec, (StringInfo) DatumGetPointer(buffer));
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
	buffer.data = palloc(length + 1);
	memcpy(buffer.data, bytes, length);
	buffer.data[length] = '\0';
	return call_in_encoding(codec, call_receive, PointerGetDatum(&buffer));
}
