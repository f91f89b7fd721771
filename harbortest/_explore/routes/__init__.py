"""The walk over every route or tool, behind ``assertRoutesIsolated`` and ``assertToolsIsolated``.

It has three kinds of caller. A *scout* finds one working request for each operation, and may wreck its own data in
doing so. What it learns is the *plan*. An *owner* follows the plan to make things that hold canaries. A *stranger* then
calls every operation, with its own ids and with the owner's. Each such request is a *probe*.

================== ==========================================================================================
Part               Modules
================== ==========================================================================================
What there is      ``operations``, ``openapi``, ``schemas``, ``tool_definitions``
What to send       ``names``, ``steps``, ``drafts``, ``examples``, ``ids``
How it is sent     ``cast``, ``callers``, ``marks``, ``service``, ``http_service``, ``tool_service``,
                   ``cookies``, ``runner``, ``streams``, ``loopback``
Learning           ``scout``, ``attempts``, ``linker``, ``provenance``, ``plan``
Judging            ``itinerary``, ``states``, ``scene``, ``probes``, ``strangers``, ``views``, ``harm``,
                   ``listings``, ``findings``
Telling            ``assertions``, ``check``, ``coverage``, ``report``, ``conversation``
================== ==========================================================================================

Names and status codes only suggest what to try next. A verdict rests on canaries and on what the owner reads.
"""
