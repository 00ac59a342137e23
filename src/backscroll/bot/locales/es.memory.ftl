## The command menu

command-remember = Recordar algo
command-memory = Lo que recuerdo
command-who = Quién sabe de un tema
command-mydata = Recibir lo que guardo de ti
command-forgetme = Borrar todo sobre ti
help-memory =
    /who tema – quién ha ayudado con él
    /remember, /memory – lo que debo tener en cuenta
    /mydata, /forgetme – recibir o borrar todos tus datos
welcome = De nada.

## Remembering

group-note = Nota del grupo
remember-usage = Escribe qué debo recordar: /remember prefiero respuestas cortas. Termina con «por 30d» para que caduque. En un grupo, lo que escribe un administrador es una nota del grupo, salvo que hable de sí mismo.
note-has-spoiler = Una nota no puede ocultar texto bajo un spoiler. Publícalo como un mensaje normal: al citarlos mantengo los spoilers.
notes-only-admins = Solo los administradores escriben notas del grupo. Si es sobre ti, empieza con «yo» o «mi», o dímelo en privado.
remembered-fact = Lo recordaré: { $text }
remembered-note = Nota del grupo, visible para todos sus miembros: { $text }
remembered-conversation = Para esta conversación: { $text }
remembered-already = Sigo recordándolo.
remembered-until = Hasta el { $date }.
remembered-instead = En lugar de: { $text }
remembered-quietly = Anotado. Mira /memory.
remembered-instead-hidden = Sustituye algo que me dijiste antes.
remembered-similar = Se parece a esto, que también conservo: { $text }
remembered-similar-hidden = Antes me dijiste algo parecido, y conservo ambas cosas. Mira /memory en privado.
remembered-quietly-instead = Anotado. Envíame /memory en privado para ver o deshacer lo que cambió.
replace-similar = Sustituir «{ $text }»
fact-replaced = Sustituido.
fact-not-replaced = Uno de los dos ya no está, así que no cambió nada.
undo-supersede = Deshacer
keep-both = Conservar ambos
fact-restored = Deshecho. Vuelvo a recordar lo anterior.
fact-kept-both = Recuerdo ambos.
nothing-to-undo = Aquí no hay nada que deshacer. Mira /memory.
remove-expiry = Que no caduque
expiry-is-text = «{ $suffix }» es parte del texto
expiry-removed = Hecho. Ya no caduca.
not-noted = De acuerdo. Si quieres que lo guarde, usa /remember.
not-remembered-empty = Ahí no hay nada que recordar.
not-remembered-too_long = No pases de { $limit } caracteres, por favor.
not-remembered-secret = No guardo contraseñas, claves ni números de tarjeta, de teléfono o de documentos.
not-remembered-full = Tengo sitio para { $limit }. Borra antes algo en /memory.
forget-it = Olvidarlo
fact-forgotten = Olvidado.
fact-forgotten-named = Olvidado: { $text }
fact-gone = Eso ya no estaba.
no-such-fact = No he encontrado nada así que olvidar. Mira /memory.
forget-all-ask = ¿Olvido todo lo que recuerdo de ti ({ $count })? Tus mensajes se quedan; /forgetme los borra también.
forget-all-yes = Olvidar todo

## The lists

memory-heading = Lo que recuerdo de ti
memory-empty = No recuerdo nada de ti. Prueba: /remember prefiero respuestas cortas
memory-conversation = En esta conversación, hasta /reset: { $facts }
memory-noticed = automático
memory-until = hasta el { $date }
memory-instead = en lugar de: { $text }
memory-extracts = Anotar datos por mi cuenta: { $on ->
        [1] sí
       *[0] no
    }
memory-shares = Usarlos en grupos: { $on ->
        [1] sí
       *[0] no
    }
chose-extracts = { $on ->
        [1] Anotaré los datos duraderos que me cuentes, y te avisaré.
       *[0] Solo recordaré lo que me pidas.
    }
chose-shares = { $on ->
        [1] Ahora mis respuestas en grupos pueden revelar estos datos.
       *[0] Estos datos se quedan en este chat privado.
    }
memory-own = Lo que recuerdo de ti
notes-heading = Notas de { $group }
notes-empty = Este grupo no tiene notas. Los administradores las añaden con /remember.

## Who

who-usage = Escribe un tema después de /who.
who-heading = Quién ha ayudado más con «{ $subject }»:
who-nobody = No he encontrado a nadie que haya respondido sobre «{ $subject }».

## A person's data

forget-me-ask =
    ¿Borro todo lo que tengo sobre ti, en todos los grupos? No se puede deshacer.
    Mensajes: { $messages }. Datos: { $facts }. Notas de grupo que escribiste: { $notes }. También tus preguntas y votos.
forget-me-yes = Borrar todo
forgot-you = Todo está borrado, y ninguna importación lo traerá de vuelta. No guardaré tus mensajes nuevos en esos grupos hasta que envíes /optin allí. En Telegram no cambia nada.
my-data = Esto es lo que guardo de ti. /forgetme lo borra.
my-data-sent = Te lo he enviado en privado.
