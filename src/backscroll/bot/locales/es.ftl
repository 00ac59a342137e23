## The command menu

command-ask = Pregunta sobre el historial del grupo
command-search = Busca mensajes
command-summary = Ponte al día
command-reset = Empieza una conversación nueva
command-forget = Borra un mensaje (respóndele o da su enlace) o un dato
command-optout = Borra tus mensajes y no guardes más
command-optin = Vuelve a guardar tus mensajes
command-status = Qué hay indexado y cuánto costó (admins)
command-settings = Ajustes (admins)
command-import = Importa mensajes antiguos (admins)
command-help = Qué sé hacer

## Help

help-group = Respondo a partir del historial de este grupo, con enlaces a los mensajes. Escribe /ask y una pregunta, mencióname o responde con /ask a la pregunta de alguien. Responde a mi respuesta para seguir preguntando.
help-private = Respondo a partir del historial de los grupos que compartimos, con enlaces a los mensajes. Escribe tu pregunta sin más.
help-commands =
    /search palabras – busca mensajes
    /summary – ponte al día
    /reset – empieza una conversación nueva
    /forget – borra uno de tus mensajes
    /optout – bórralos todos y que no se guarden más
    Para admins: /status, /settings, /import, /learn, /docs
add-to-group = Añádeme a un grupo
ask-in-private = Preguntar en privado
open-private = Abrir el chat privado
continue-in-private = Te lo muestro en privado.
which-group = ¿Qué grupo?

## Joining and leaving

greeting = ¡Hola! Escribe /ask y una pregunta, y responderé a partir del historial de este grupo. Para eso guardo sus mensajes, con autor y fecha. Pueden buscarlos los miembros y quien me gestiona. /optout borra los tuyos y evita que guarde más.
greeting-channel = Desde ahora guardo las publicaciones de { $group }. Sus suscriptores pueden preguntarme en privado. Allí nunca publico.
set-up = Configurar (admins)
deaf = El modo de privacidad me oculta los mensajes de este grupo. Para arreglarlo, hazme admin; o desactívalo en @BotFather (/setprivacy) y vuelve a añadirme.
awaiting-admin = ¡Hola! Puedo responder preguntas a partir del historial de este grupo, si se me permite guardar sus mensajes. No guardo nada hasta que un admin acepte.
agree = Aceptar (admins)
awaiting-owner = ¡Hola! Quien me gestiona aún no ha aprobado este grupo. Hasta entonces no guardo nada.
approve = Aprobar (dueño del bot)
owner-claimed = Ahora me gestionas tú. Atiendo a los grupos a los que me añadas y te pregunto por los demás.
owner-link-invalid = Ese enlace ya se ha usado, o no es mío.
no-owner = Si eres tú, abre primero el enlace que mostré al arrancar.
history-hidden = Este grupo oculta los mensajes anteriores a los miembros nuevos, así que cada uno solo puede buscar en lo dicho desde que entró. Un admin puede abrir todo el historial a todos.
share-history = Abrir todo el historial (admins)
approved = Ya atiendo { $group }.
owner-approve-ask = Me han añadido a { $group } ({ $id }). ¿Lo atiendo? Sus preguntas usarían tus claves y tu máquina.
owner-erase-ask = Me han sacado de { $group } y ya no lo atiendo. ¿Borro lo que guardé de allí? No se puede deshacer.
erase-yes = Borrar { $count ->
        [one] { $count } mensaje
       *[other] { $count } mensajes
    }
keep = Conservar
erased = He borrado todo lo de { $group }.
checklist = Para configurar { $group }:
step-promote = Hazme admin, para que vea todos los mensajes
step-import = Importa los mensajes antiguos: /import
step-ask = Prueba una pregunta: /ask

## Answers

ask-usage = Escribe tu pregunta después de /ask, o responde con /ask a la pregunta de alguien.
ask-usage-private = Pregúntame cualquier cosa de la que se haya hablado en tus grupos.
not-in-this-topic = En este tema no respondo. Pregunta en otro, o en privado.
nothing-found = No he encontrado la respuesta.
closest = Esto es lo más parecido:
covers = He buscado en los mensajes de estas fechas: { $dates }.
covers-since-joining = Este grupo oculta los mensajes anteriores a los miembros nuevos, así que solo he buscado desde el { $date }. Un admin puede abrir todo el historial en /settings.
covers-nothing = Aún no tengo mensajes. Un admin puede añadir los antiguos: /import.
import-under-way = Hay una importación en curso, así que llegarán más.
more-groups = { $count ->
        [one] También he mirado en un grupo más.
       *[other] También he mirado en { $count } grupos más.
    }
from-groups = De { $groups }
in-reply-to = En respuesta a: { $text }
source-unverified = Telegram no ha confirmado que este mensaje siga existiendo, así que solo lo señalo.
unnamed-member = Un miembro
asked-before = Esto ya salió antes:
reset-done = Hecho. Tu próxima pregunta empieza de cero.
vote-taken = Gracias, anotado.

## Search and summaries

search-usage = Escribe qué buscar después de /search.
no-results = No he encontrado mensajes así.
results = { $words } · { $page }/{ $pages }
previous = ‹ Anterior
next = Siguiente ›
summary-usage = No he entendido el periodo. Prueba /summary hoy, /summary ayer o /summary 3 días.
summary-empty = En ese periodo apenas se dijo nada.
summary-nothing-new = No te has perdido nada. Para elegir el periodo, prueba /summary hoy o /summary 3 días.
main-threads = Los hilos principales:
digest-heading = { $days ->
        [1] El último día aquí
       *[other] La última semana aquí
    }

## Erasing

forget-usage = Responde con /forget a un mensaje del grupo, o escribe /forget y el enlace del mensaje. Para algo que recuerdo, escribe /forget y algunas de sus palabras.
forget-refused = Solo el autor de un mensaje, o un admin de su grupo, puede pedirme que lo borre.
quote-erased = Esta respuesta citaba algo que después se borró.
forgotten = He borrado mi copia de ese mensaje.
opt-out-ask = { $count ->
        [0] No tengo mensajes tuyos de { $group }. ¿Dejo de guardarlos a partir de ahora?
        [one] ¿Borro el único mensaje tuyo que tengo de { $group } y dejo de guardar los nuevos? Seguirá en Telegram.
       *[other] ¿Borro los { $count } mensajes tuyos que tengo de { $group } y dejo de guardar los nuevos? Seguirán en Telegram.
    }
opt-out-yes = Excluirme
opted-out = { $count ->
        [0] Hecho.
        [one] He borrado un mensaje.
       *[other] He borrado { $count } mensajes.
    } No guardaré los tuyos de ese grupo, ni siquiera de una importación, hasta que envíes /optin.
left-by-name = Mensajes con tu nombre pero sin id, de una importación HTML o de un reenvío: { $count }. Cualquiera puede ponerse un nombre, así que se quedan hasta que un admin del grupo confirme que son tuyos. Pídele que me envíe «/forget nombre: …» con el nombre que llevan.
forget-name-ask = ¿Borro los mensajes importados y reenviados que solo llevan el nombre { $name }, y excluyo ese nombre de las importaciones HTML? Si lo tenían dos personas, se borran los de ambas. No se puede deshacer.
forget-name-none = Ningún mensaje lleva solo ese nombre.
forgot-name = Mensajes borrados: { $count }.
opted-out-already = Ya te habías excluido. /optin lo deshace.
opted-in = Hecho. Volveré a guardar tus mensajes.
opted-in-already = No te habías excluido, así que nada cambia.
not-as-a-chat = Envíalo con tu propio nombre, o a mí en privado.
cancel = Cancelar
cancelled = No he cambiado nada.

## Refusals

only-author = Eso es solo para los miembros del grupo.
only-member = Eso es solo para los miembros del grupo.
only-admin = Eso es solo para los admins del grupo.
only-owner = Solo quien me gestiona puede hacerlo.
no-groups-member = No te veo en ningún grupo de los que atiendo. Si estás en uno, envía allí /help y toca «Preguntar en privado».
no-groups-admin = Eso es para los admins de un grupo que yo atienda. Añádeme primero al tuyo.
not-served-awaiting-admin = Estoy esperando a que un admin del grupo acepte.
not-served-awaiting-owner = Estoy esperando a que quien me gestiona apruebe el grupo.
not-served-removed = Ya no estoy en ese grupo.
check-failed = Telegram no ha confirmado que seas miembro. Inténtalo de nuevo en un minuto.
check-failed-in = Telegram no ha confirmado que seas miembro de { $group }, así que no he podido buscar allí. Inténtalo de nuevo en un minuto.
check-needs-admin = En uno de mis grupos Telegram no me dice quiénes son miembros mientras yo no sea admin. Si es el tuyo, pregunta con /ask en el grupo o pide que me hagan admin.
check-needs-admin-in = Necesito ser admin de { $group } para que Telegram confirme que eres miembro. Mientras tanto, pregunta con /ask en el grupo.
limit-person = Has llegado al límite de { $limit } por hora. Inténtalo más tarde.
limit-group = Este grupo ha llegado a su límite de { $limit } preguntas por hora. Inténtalo más tarde.
expired = Ese botón ya no funciona.
failed = Lo siento, algo ha fallado por mi parte. Inténtalo de nuevo.

## Status

status-indexed = { $count ->
        [one] { $count } mensaje
       *[other] { $count } mensajes
    }, { $dates }.
status-waiting = Se encuentran por sus palabras, pero aún no por su sentido: { $count }.
status-queued = En espera de indexarse: { $count }.
status-nothing-waits = No hay nada en espera.
status-set-aside = Apartados tras un error: { $count }.
status-today = Hoy: consultas, { $requests }; tokens, { $tokens }.
status-month = En 30 días: consultas, { $requests }; tokens, { $tokens }.
status-over-budget = Los tokens de hoy se han agotado, así que cito en vez de resumir.
status-unanswered = Últimamente no encontré respuesta a:
status-banned = Las expulsiones han ocultado algunos mensajes. Puedes restaurarlos abajo.
restore = Restaurar a { $name } ({ $count })
restored = Mensajes restaurados: { $count }.

## Settings

settings = Ajustes
settings-heading = Ajustes de { $group }
back = ‹ Volver
setting-language = Idioma
about-language = Para lo que publico en el grupo. El automático sigue el Telegram de cada persona.
unset-language = Automático
setting-time_zone = Zona horaria
about-time_zone = Para las fechas, «ayer» y el boletín. Para otra ciudad, envía:
example-time_zone = /settings timezone Lima
unknown-time-zone = No conozco esa zona horaria. Escribe su ciudad principal en inglés, como en /settings timezone Lima.
setting-instruction = Instrucción
about-instruction = Una indicación breve sobre cómo redacta las respuestas el modelo de lenguaje. Para fijarla, envía:
example-instruction = /settings instruction Responde en dos frases como mucho
unset-instruction = Ninguna
instruction-too-long = La instrucción no puede pasar de { $longest } caracteres.
setting-retention_days = Conservar mensajes
about-retention_days = Los más antiguos se borran de mi copia, también los importados.
unset-retention_days = Siempre
set-retention_days = { $days } días
retention-ask = { $count ->
        [one] Un mensaje tiene más de { $days } días y se borraría ahora.
       *[other] { $count } mensajes tienen más de { $days } días y se borrarían ahora.
    } No se puede deshacer.
setting-digest_days = Boletín
about-digest_days = Un resumen que publico a las 9:00, en la zona horaria del grupo. El semanal sale los lunes.
unset-digest_days = No
set-digest_days = { $days ->
        [1] Diario
       *[other] Semanal
    }
setting-auto_answer = Respuesta automática
about-auto_answer = Cuando alguien repite una pregunta y estoy muy seguro de la respuesta, la cito sin que me lo pidan.
unset-auto_answer = No
set-auto_answer = Sí
setting-shares_history = Los miembros buscan
about-shares_history = Telegram oculta a los miembros de este grupo lo dicho antes de que entraran. Elige si pueden encontrarlo a través de mí.
unset-shares_history = Desde que entraron
set-shares_history = En todo el historial
setting-topics = Temas
about-topics = A la izquierda, si indexo el tema: si no, oculto sus mensajes y no guardo los nuevos. A la derecha, si respondo en él.
answers-here = Responder
general-topic = General

## Importing

import-steps =
    No puedo leer lo que se dijo antes de mi llegada, pero un admin puede enviármelo:
    1. Abre el grupo en Telegram Desktop y elige ⋮ → Exportar historial del chat.
    2. Desmarca todos los archivos y elige el formato JSON.
    3. Envíame result.json en privado. Comprímelo en zip si pasa de 20 MB.
import-too-large = Telegram solo me deja descargar 20 MB. Puede que quepa en un zip. Si no, quien me gestiona puede importarlo en mi máquina:
import-with-compose = O, con Docker Compose:
import-reading = Leyendo el archivo…
download-failed = Telegram no me ha dado el archivo. Envíalo otra vez.
import-failed = La importación se ha detenido. { $cause }
export-no-export = No es la exportación de un chat de Telegram Desktop: consulta /import.
export-damaged = El archivo está dañado o incompleto. Vuelve a exportar el chat.
export-too-large = Descomprimido ocupa mucho más, o tiene registros mucho más largos, que cualquier exportación.
export-several = Contiene varias exportaciones. Envíalas de una en una.
export-locked = El archivo tiene contraseña o una compresión poco habitual. Comprímelo como un zip normal.
export-other-chat = Contiene mensajes de otro chat.
export-page-missing = Falta una página. Envía un zip con toda la carpeta de la exportación.
export-chat-gone = Entretanto el grupo se ha borrado o se ha convertido en supergrupo, o me han sacado de él.
import-kept = Mensajes añadidos hasta ahí, que se conservan: { $count }.
import-html-unknown = Es una exportación HTML de { $group }. No lleva el id del grupo, así que solo puedo aceptarla si administras exactamente un grupo con ese nombre. Expórtalo como JSON: /import.
import-whole-account = Esa es la exportación de una cuenta entera. Exporta solo el grupo: /import.
import-not-yours = Esa es la exportación de { $group }, que no es un grupo que yo atienda y tú administres. No he importado nada.
import-ask-owner = Un admin quiere importar el historial de { $group }. Eso envía unos { $tokens } tokens al proveedor de embeddings, con tu clave.
import-yes = Importar
import-agreed = Importando { $group }.
import-awaits-owner = Esta importación usa un servicio de pago, así que he preguntado a quien me gestiona. Empezará cuando acepte.
import-owner-unreachable = Esta importación usa un servicio de pago, así que quien me gestiona debe aceptarla. Pídele que me envíe /start y vuelve a mandarme el archivo.
import-progress = Importando en { $group }: { $percent } %
import-done = { $count ->
        [0] Ese archivo no trae nada nuevo para { $group }.
        [one] He añadido un mensaje a { $group }. ¡Prueba una pregunta!
       *[other] He añadido { $count } mensajes a { $group }. ¡Prueba una pregunta!
    }
