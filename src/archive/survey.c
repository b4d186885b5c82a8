/*
 * survey.c
 *		A list comes in pages, which must all be of one version.
 */
#include "postgres.h"

#include "datatype/timestamp.h"

#include "archive/commit.h"
#include "archive/survey.h"
#include "archive/vet.h"
#include "format/damage.h"
#include "format/kernels.h"
#include "format/protobuf.h"
#include "link/message.h"
#include "store/intent.h"

static const CedRefusal contested = {ERRCODE_T_R_SERIALIZATION_FAILURE,
									 "another edge is changing the archive",
									 "Stop it, and try again."};

uint64
ced_random_token(void)
{
	uint64 token;

	if (!pg_strong_random(&token, sizeof(token)))
		elog(ERROR, "could not generate a random token");
	return token | 1;
}

CedRefusal
ced_refusal_of(const CedTableFiles *target, int sqlstate, const char *text)
{
	if (text == NULL)
		return (CedRefusal){0};
	if (sqlstate == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED)
		return (CedRefusal){
			sqlstate, pstrdup(text),
			"Raise the quota with ced.allow_archive() on the cloud, or delete rows."};
	return (CedRefusal){sqlstate != 0 ? sqlstate & 0x3fffffff : ERRCODE_CONNECTION_FAILURE,
						pstrdup(text), NULL};
}

void
ced_refusal_raise(CedRefusal refusal, const char *action, const CedTableFiles *target)
{
	if (refusal.text != NULL)
		ereport(ERROR, errcode(refusal.sqlstate),
				errmsg("could not %s table \"%s\" at path \"%s\": %s", action, target->name,
					   target->ref->path, refusal.text),
				refusal.hint != NULL ? errhint("%s", refusal.hint) : 0);
}

/* Returns NULL if it sets "refusal". */
static Ced__SurveyResult *
ask(const CedTableFiles *target, Ced__Survey *question, CedRefusal *refusal)
{
	Ced__Request request = CED__REQUEST__INIT;
	Ced__SurveyResult *result;
	CedCall *call;

	request.table = target->ref;
	request.body_case = CED__REQUEST__BODY_SURVEY;
	request.survey = question;
	call = ced_link_call(target->link, &request);
	if (ced_call_failure(call) == NULL && call->reply->survey == NULL)
		ced_call_reject(call, "the cloud's reply is about something else");
	if (ced_call_failure(call) != NULL)
	{
		*refusal = ced_refusal_of(target, call->reply != NULL ? (int) call->reply->sqlstate : 0,
								  ced_call_failure(call));
		return NULL;
	}
	result = call->reply->survey;
	if (result->version == NULL)
		result->version = ced_message_new(&ced__version__descriptor);
	return result;
}

static void
read_description(CedSurvey *survey, ProtobufCBinaryData bytes)
{
	survey->description = ced_message_unpack(&ced__description__descriptor, bytes.data, bytes.len);
	survey->description_crc = ced_kernels->crc((const char *) bytes.data, bytes.len);
	if (survey->description == NULL)
		ced_damaged("the cloud's reply", "The description of the table is malformed.");
	ced_vet_description(survey->description);
}

/* Sets "last" to the id after which the next page starts. */
static void
read_page(CedSurvey *survey, ProtobufCBinaryData bytes, ProtobufCBinaryData *last)
{
	CedEntryReader entries = {.in = {(const char *) bytes.data, bytes.len, "the cloud's reply"}};

	while (entries.in.left > 0)
	{
		CedSegmentInfo segment;
		Ced__ArchiveSegment *entry = ced_entry_read(&entries, &segment);

		if (last->len > 0 && memcmp(entry->id.data, last->data, UUID_LEN) <= 0)
			ced_damaged(entries.in.name, "The segments are out of order.");
		*last = entry->id;
		segment.file_xid = CED_COLD;
		if (entry->state == CED__ARCHIVE_SEGMENT__STATE__LIVE)
			*ced_segments_append(&survey->live) = segment;
		else
			survey->loose = lappend(survey->loose, entry->id.data);
	}
}

CedRefusal
ced_survey(const CedTableFiles *target, bool list, CedSurvey *survey)
{
	Ced__Survey question = CED__SURVEY__INIT;
	Ced__SurveyResult *page;

	*survey = (CedSurvey){0};
	question.list = list;
	do
	{
		CedRefusal refusal;

		page = ask(target, &question, &refusal);
		if (page == NULL)
			return refusal;
		if (question.after.len > 0 && page->version->token != survey->version.token)
			return contested;
		if (list && question.after.len == 0 && page->version->token != 0)
			read_description(survey, page->description);
		if (page->history != NULL)
			survey->history = *page->history;
		survey->version = *page->version;
		survey->owner = page->owner;
		survey->as_of = IS_VALID_TIMESTAMP(page->as_of) ? page->as_of : 0;
		read_page(survey, page->segments, &question.after);
	} while (page->segments.len > 0);
	ced_segments_sort(&survey->live);
	return (CedRefusal){0};
}

CedRefusal
ced_take_over(Oid relid, const CedTableFiles *target, Ced__Version *version)
{
	Ced__Survey question = CED__SURVEY__INIT;
	CedRefusal refusal = {0};

	question.token = version->token;
	question.successor = version;
	version->epoch = ced_random_token();
	version->token = ced_random_token();
	version->sequence++;

	/* Not the token: if the transaction is lost, the table is behind this version. */
	ced_intent_write(relid, version->epoch, 0);
	ask(target, &question, &refusal);
	if (refusal.sqlstate == CED_ERRCODE_OUT_OF_STEP)
		return contested;
	return refusal;
}

static bool
are_alike(const CedSegmentInfo *a, const CedSegmentInfo *b)
{
	return a->nrows == b->nrows && a->ndeleted == b->ndeleted && a->ncolumns == b->ncolumns &&
		   memcmp(a->attnums, b->attnums, a->ncolumns * sizeof(int16)) == 0 &&
		   (a->ndeleted == 0 || memcmp(a->deleted, b->deleted, CED_BITMAP_BYTES(a->nrows)) == 0);
}

CedMarks
ced_survey_marks(const CedSurvey *survey, const CedSegmentList *own)
{
	CedMarks marks = {0,
					  palloc((survey->live.count + list_length(survey->loose)) * sizeof(CedMark))};
	ListCell *cell;

	for (const CedSegmentInfo *held = survey->live.items;
		 held < survey->live.items + survey->live.count; held++)
	{
		const CedSegmentInfo *same = ced_manifest_find(own, held);

		marks.items[marks.count++] = (CedMark){
			held->id, held->max_time,
			same == NULL || are_alike(same, held) ? (int32) held->ndeleted : CED_UNCOMMITTED};
	}
	foreach(cell, survey->loose)
		marks.items[marks.count++] =
			(CedMark){*(pg_uuid_t *) lfirst(cell), PG_INT64_MIN, CED_UNCOMMITTED};
	ced_marks_sort(marks);
	return marks;
}
