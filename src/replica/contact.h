/*
 * contact.h
 *		Keeps a worker from waiting for a silent cloud while others have work.
 *
 * A link that has been silent gets no turn until it has answered a probe, which is under way
 * while the worker does other things.
 */
#ifndef CED_CONTACT_H
#define CED_CONTACT_H

#include "link/link.h"
#include "server/agenda.h"

/* Lasts as long as the process. */
typedef struct CedContact
{
	CedLink *link;
	double advanced_at; /* by ced_clock(), when an upload last got on */

	/* In this round */
	double spent; /* seconds, on uploads */
	bool has_failed;

	/* Private */
	CedCall *probe;
	bool has_answered;
	bool is_awaited[CED_NUM_TASKS];
} CedContact;

extern CedContact *ced_contact_of(CedLink *link);
extern void ced_contacts_begin_round(void);

/* After one link has proved silent, every other is probed before it is waited for. */
extern void ced_contact_note_failure(CedContact *contact);

/* Whether the link should have a turn now.  If it answers later, "task" is requested. */
extern bool ced_contact_is_ready(CedContact *contact, CedTask task);

/* Looks for answers, and never waits.  Returns whether any is outstanding. */
extern bool ced_contacts_poll(void);

#endif
