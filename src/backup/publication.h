/*
 * publication.h
 *		Keeps the tables in schema "ced" out of a subscriber's first copy.
 */
#ifndef CED_PUBLICATION_H
#define CED_PUBLICATION_H

extern void ced_publication_init(void);

#endif
