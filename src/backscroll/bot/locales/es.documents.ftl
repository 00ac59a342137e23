## /learn

command-learn = Añadir un archivo o una página web como fuente
learn-usage = Envía un archivo con /learn como comentario, responde /learn a uno, o escribe /learn y un enlace. Un enlace trae hasta { $pages } páginas que cuelgan de él; si solo quieres esa página, pon 1 detrás.
learn-where = ¿Lo añado a los documentos de un grupo? Sus miembros podrán encontrar lo que dice.
learn-hint = Para añadirlo como documento, respóndele con /learn.
learn-reading = Leyendo…
learned = { $added ->
        [one] Añadido a { $group }: un fragmento.
       *[other] Añadido a { $group }: { $added } fragmentos.
    }
learned-again = Actualizado en { $group }. Fragmentos nuevos: { $added }; eliminados: { $dropped }; sin cambios: { $kept }.
learned-already = { $group } ya lo tiene, sin cambios.
learn-pages = { $count ->
        [one] He leído una página y volveré a leerla cada día.
       *[other] He leído { $count } páginas y volveré a leerlas cada día.
    }
learn-left-out = Omitidas, por ilegibles o por superar el límite: { $count }.
learn-too-costly = Eso enviaría unos { $tokens } tokens a un servicio de pago, así que no he añadido nada. Pide a quien me gestiona que lo añada con «backscroll docs add».
learn-over-budget = No cabe en el presupuesto de tokens de hoy, así que no he añadido nada. Inténtalo mañana o pídeselo a quien me gestiona.
unreadable-scanned = No puedo leerlo: está escaneado y sus páginas son imágenes. Pásalo antes por un OCR.
unreadable-encrypted = No puedo leerlo: está cifrado. Guarda una copia sin contraseña.
unreadable-damaged = No puedo leerlo: está dañado o no es lo que indica su nombre.
unreadable-empty = No he encontrado texto ahí.
unreadable-format = No puedo leer ese tipo de archivo. Leo Markdown, JSON, PDF, HTML, DOCX y texto sin formato.
unreadable-size = No puedo leerlo: ocupa más de 20 MB.
unreadable-private = No puedo leerlo: lleva a una dirección que no es pública.
unreadable-pages = No puedo leerlo: tiene más de { $number } páginas.
unreadable-passages = No puedo leerlo: tiene más de { $number } fragmentos.
unreadable-complex = No puedo leerlo: está dañado o es demasiado complejo.
unreadable-encoding = No puedo leerlo: no es texto o usa una codificación desconocida. Guárdalo como UTF-8.
unreadable-json = No puedo leerlo: el JSON no es válido en la línea { $number }.
unreadable-export = Es una exportación de Telegram. Impórtala: /import.
unreadable-address = No puedo leerlo: no es una dirección http ni https.
unreadable-login = No puedo leerlo: contiene credenciales, que se verían en cada cita.
unreadable-redirects = No puedo leerlo: redirige demasiadas veces, o a una dirección que no abro.
unreadable-status = No he podido obtenerlo: el sitio responde con el estado { $number }.
unreadable-host = No he podido obtenerlo: no encuentro su servidor.
unreadable-certificate = No he podido obtenerlo: el sitio no tiene un certificado válido.
unreadable-slow = No he podido obtenerlo: no ha llegado en { $number } segundos. Inténtalo más tarde.
unreadable-unreachable = No he podido obtenerlo: ha fallado la conexión. Inténtalo más tarde.
unreadable-textless = No he encontrado texto ahí. Puede que requiera iniciar sesión o JavaScript.
unreadable-full = Con eso los documentos del grupo pasarían de { $number } fragmentos. Quita antes alguno: /docs.
unreadable-other = No puedo leerlo.

## /docs

command-docs = Ver y quitar documentos
docs-heading = Documentos de { $group }
docs-none = { $group } aún no tiene documentos.
docs-pages = { $count ->
        [one] una página
       *[other] { $count } páginas
    }
docs-failing = falló la última actualización
docs-removed = Quitado.

## Posted links and files

setting-links = Leer enlaces y archivos
about-links = Si está activado, abro los enlaces y archivos que publican los miembros, también los enlaces anteriores, y respondo con ellos citando el mensaje que los trajo. Los sitios ven una visita de mi servidor. Al desactivarlo se borra lo que he leído.
links-on = Activado
links-off = Desactivado
shared-by = compartido por { $author }
