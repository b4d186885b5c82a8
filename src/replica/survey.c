/*
 * survey.c
 *		A list comes in pages, which must all be of one version.
 */
#include "postgres.h"

#include "datatype/timestamp.h"

#include "fleet/vet.h"
#include "format/damage.h"
#include "format/kernels.h"
#include "replica/survey.h"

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

static void
read_description(CedSegmentSet *set, ProtobufCBinaryData bytes)
{
	set->description = ced_message_unpack(&ced__description__descriptor, bytes.data, bytes.len);
	set->description_crc = ced_kernels->crc((const char *) bytes.data, bytes.len);
	if (set->description == NULL)
		ced_damaged("the cloud's reply", "The description of the table is malformed.");
	ced_vet_description(set->description);
}

void
ced_survey_read(CedSegmentSet *set, ProtobufCBinaryData entries, bool of_cache)
{
	CedEntryReader reader = {.in = {(const char *) entries.data, entries.len, "the cloud's reply"},
							 .of_cache = of_cache};

	while (reader.in.left > 0)
	{
		CedSegmentInfo *segment = ced_segments_append(&set->segments);

		if (ced_entry_read(&reader, segment)->state == CED__ARCHIVE_SEGMENT__STATE__GONE ||
			(!of_cache && set->segments.count > 1 &&
			 memcmp(&segment->id, &segment[-1].id, UUID_LEN) <= 0))
			ced_damaged(reader.in.name, "A segment is gone, or out of order.");
	}
}

static CedRefusal
ask(const CedReplica *target, bool list, bool describe, CedSurvey *survey)
{
	Ced__Survey question = CED__SURVEY__INIT;
	CedSegmentSet *set = &survey->set;
	Ced__SurveyResult *page;

	Assert(target->ref->archived);
	*survey = (CedSurvey){.set.path = target->ref->path};
	question.list = list;
	question.describe = describe;
	for (;;)
	{
		CedRefusal refusal = ced_replica_ask(target, &question, &page);

		if (refusal.text != NULL)
			return refusal;
		if (question.after.len > 0 && page->version->token != set->version.token)
			return contested;
		if ((list || describe) && question.after.len == 0 && page->version->token != 0)
			read_description(set, page->description);
		if (page->history != NULL)
			survey->history = *page->history;
		if (page->path[0] != '\0')
			ced_vet_path(set->path = page->path);
		survey->owner = page->owner;
		set->version = *page->version;
		set->as_of = IS_VALID_TIMESTAMP(page->as_of) ? page->as_of : 0;
		if (page->segments.len == 0)
			return refusal;
		ced_survey_read(set, page->segments, false);
		question.after = ced_binary(&set->segments.items[set->segments.count - 1].id, UUID_LEN);
	}
}

CedRefusal
ced_survey(const CedReplica *target, bool list, CedSurvey *survey)
{
	return ask(target, list, false, survey);
}

CedRefusal
ced_survey_description(const CedReplica *target, CedSurvey *survey)
{
	return ask(target, false, true, survey);
}

CedRefusal
ced_take_over(const CedReplica *target, Ced__Version *version)
{
	Ced__Survey question = CED__SURVEY__INIT;
	Ced__SurveyResult *result;
	CedRefusal refusal;

	question.token = version->token;
	question.successor = version;
	version->epoch = ced_random_token();
	version->token = ced_random_token();
	version->sequence++;

	/* Not the token: if the transaction is lost, the table is behind this version. */
	ced_shipment_note_commit(target->ref->relation, version->epoch, 0);
	refusal = ced_replica_ask(target, &question, &result);
	return refusal.sqlstate == CED_ERRCODE_OUT_OF_STEP ? contested : refusal;
}

static bool
are_alike(const CedSegmentInfo *a, const CedSegmentInfo *b)
{
	return a->nrows == b->nrows && a->ndeleted == b->ndeleted && a->ncolumns == b->ncolumns &&
		   memcmp(a->attnums, b->attnums, a->ncolumns * sizeof(int16)) == 0 &&
		   (a->ndeleted == 0 || memcmp(a->deleted, b->deleted, CED_BITMAP_BYTES(a->nrows)) == 0);
}

void
ced_survey_loosen(CedSegmentSet *archive, const CedSegmentList *own)
{
	ced_foreach_segment(segment, own)
	{
		CedSegmentInfo *held = ced_set_find(archive, &segment->id);

		if (held != NULL && !are_alike(segment, held))
			held->ndeleted = CED_LOOSE;
	}
}
