/*
 * contact.c
 *		A probe is a survey that asks for nothing.  Its outcome shows in the link's health.
 */
#include "postgres.h"

#include "compat.h"
#include "replica/contact.h"
#include "server/background.h"

static List *contacts = NIL;
static bool has_met_silence = false; /* in this round */

CedContact *
ced_contact_of(CedLink *link)
{
	MemoryContext caller;
	CedContact *contact;

	foreach_ptr(CedContact, known, contacts)
		if (known->link == link)
			return known;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	contact = palloc0(sizeof(CedContact));
	contact->link = link;
	contacts = lappend(contacts, contact);
	MemoryContextSwitchTo(caller);
	return contact;
}

void
ced_contacts_begin_round(void)
{
	has_met_silence = false;
	foreach_ptr(CedContact, contact, contacts)
	{
		contact->spent = 0;
		contact->has_failed = contact->has_answered = false;
	}
}

static bool
was_silent(const CedContact *contact)
{
	CedHealth health = ced_health_get(&ced_link_endpoint(contact->link)->id);

	return health.failures > 0 && health.silent;
}

void
ced_contact_note_failure(CedContact *contact)
{
	contact->has_failed = true;
	has_met_silence |= was_silent(contact);
}

static void
send_probe(CedContact *contact)
{
	Ced__Survey nothing = CED__SURVEY__INIT;
	Ced__Request request = CED__REQUEST__INIT;
	MemoryContext caller;

	request.table = ced_link_table_ref(InvalidOid, "");
	request.body_case = CED__REQUEST__BODY_SURVEY;
	request.survey = &nothing;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	contact->probe = ced_link_send(contact->link, &request, 0, false);
	MemoryContextSwitchTo(caller);
}

bool
ced_contact_is_ready(CedContact *contact, CedTask task)
{
	if (contact->has_failed)
		return false;
	if (contact->probe == NULL && !was_silent(contact) &&
		(!has_met_silence || contact->has_answered))
		return true;
	if (contact->probe == NULL)
		send_probe(contact);
	contact->is_awaited[task] = true;
	return false;
}

static void
take_answer(CedContact *contact)
{
	contact->has_answered = contact->probe->reply != NULL;
	contact->has_failed |= !contact->has_answered;
	ced_call_release(contact->probe);
	contact->probe = NULL;
	for (int task = 0; task < CED_NUM_TASKS; task++)
	{
		/* A link that fails at once can have its turns again, which then say why. */
		if (contact->is_awaited[task] && !was_silent(contact))
			ced_background_request(task, 0);
		contact->is_awaited[task] = false;
	}
}

bool
ced_contacts_poll(void)
{
	bool any = false;

	foreach_ptr(CedContact, contact, contacts)
	{
		if (contact->probe != NULL && ced_call_wait(contact->probe, 0))
			take_answer(contact);
		any |= contact->probe != NULL;
	}
	return any;
}
