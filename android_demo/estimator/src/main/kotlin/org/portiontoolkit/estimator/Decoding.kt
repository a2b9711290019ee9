package org.portiontoolkit.estimator

import android.graphics.Bitmap
import android.graphics.Canvas
import android.graphics.Color
import android.graphics.ColorSpace
import android.graphics.ImageDecoder
import java.io.IOException
import java.nio.ByteBuffer
import kotlin.math.max
import kotlin.math.min
import kotlin.math.round

private const val SPARE = 2 // times the size needed that a JPEG's decoder keeps, to leave the filter its work
private const val MAX_PIXELS = 8192L * 8192

/** A photo's file as an upright bitmap, with enough pixels to be shrunk into [size], and at most [maxPixels]. */
@Throws(IOException::class)
fun decodePhoto(file: ByteArray, size: Size, maxPixels: Long = MAX_PIXELS): Bitmap = try {
    ImageDecoder.decodeBitmap(ImageDecoder.createSource(halvable(file, size))) { decoder, info, _ ->
        val photo = Size(info.size.width, info.size.height)
        // A JPEG's decoder averages when it shrinks. Others may skip pixels, so they shrink only to fit in memory.
        var shrink = if (info.mimeType == "image/jpeg") jpegShrink(photo, size) else 1
        while (photo.width.toLong() * photo.height > maxPixels * shrink * shrink) shrink *= 2
        decoder.allocator = ImageDecoder.ALLOCATOR_SOFTWARE
        decoder.setTargetColorSpace(ColorSpace.get(ColorSpace.Named.SRGB))
        decoder.setTargetSampleSize(shrink)
    }
} catch (error: IOException) {
    throw IOException("That file cannot be read as a photo.", error)
}

private fun jpegShrink(photo: Size, size: Size): Int {
    val scale = SPARE * min(size.width.toDouble() / photo.long, size.height.toDouble() / photo.short)
    fun spare(side: Int) = side / max(1, round(side * scale).toInt()) // a tie rounds to the even number
    return min(spare(photo.width), spare(photo.height)).coerceIn(1, 8).takeHighestOneBit()
}

/**
 * Asked to halve a JPEG with an odd side, ImageDecoder decodes it whole and scales it coarsely. The file's last blocks
 * already hold one more row or column, so its header is made to say so.
 */
private fun halvable(file: ByteArray, size: Size): ByteBuffer {
    val bytes = ByteBuffer.wrap(file)
    fun number(at: Int) = if (at + 2 <= file.size) bytes.getChar(at).code else 0
    if (number(0) != 0xFFD8) return bytes
    var at = 2
    while (at < file.size && number(at) !in 0xFFC0..0xFFC2) at += 2 + number(at + 2) // to the frame header
    val photo = Size(number(at + 7), number(at + 5))
    if (photo.short == 0 || jpegShrink(photo, size) != 2) return bytes
    fun even(side: Int) = (side + side % 2).toShort()
    return ByteBuffer.wrap(file.copyOf()).putShort(at + 5, even(photo.height)).putShort(at + 7, even(photo.width))
}

/** A part of it in sRGB, with transparency as black. */
internal fun Bitmap.opaquePixels(left: Int, top: Int, width: Int, height: Int): IntArray {
    if (!hasAlpha()) return IntArray(width * height).also { getPixels(it, 0, width, left, top, width, height) }
    val opaque = Bitmap.createBitmap(width, height, Bitmap.Config.ARGB_8888)
    opaque.density = density
    opaque.eraseColor(Color.BLACK)
    Canvas(opaque).drawBitmap(this, -left.toFloat(), -top.toFloat(), null)
    return IntArray(width * height).also { opaque.getPixels(it, 0, width, 0, 0, width, height) }
}
